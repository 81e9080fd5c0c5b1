"""Real agents with scripted models, exporting through the real OTLP exporters.

python live_agents.py adk|langgraph GRPC_PORT HTTP_PORT
"""

import asyncio
import sys

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter

ANSWERS = ["The refund for order A17 was denied by policy.", "Your voucher of $500 was mailed yesterday."]
QUESTION = "Where is my refund for order A17?"


class Switch(SpanExporter):
    """Sends each span by the next exporter in turn, so that every trace arrives over both protocols."""

    def __init__(self, *exporters):
        self.exporters = list(exporters)

    def export(self, spans):
        self.exporters.reverse()
        return self.exporters[0].export(spans)


def refund_status(order: str) -> dict:
    """Looks up the refund of an order."""
    return {"order": order, "refund": "denied by policy"}


async def run_adk(answer):
    from google.adk.agents import LlmAgent
    from google.adk.models.base_llm import BaseLlm
    from google.adk.models.llm_response import LlmResponse
    from google.adk.runners import InMemoryRunner
    from google.genai import types

    class Model(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            part = types.Part.from_function_call(name="refund_status", args={"order": "A17"})
            if llm_request.contents[-1].parts[0].function_response:
                part = types.Part(text=answer)
            usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=1000, candidates_token_count=100)
            yield LlmResponse(content=types.ModelContent(parts=[part]), finish_reason="STOP", usage_metadata=usage)

    agent = LlmAgent(name="support", model=Model(model="gemini-2.5-flash"), instruction="Help.", tools=[refund_status])
    runner = InMemoryRunner(agent=agent, app_name="shop")
    session = await runner.session_service.create_session(app_name="shop", user_id="u")
    async for _ in runner.run_async(user_id="u", session_id=session.id, new_message=types.UserContent(QUESTION)):
        pass


async def run_langgraph(answer):
    from langchain.agents import create_agent
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
    call = {"id": "call_1", "name": "refund_status", "args": {"order": "A17"}}
    replies = [AIMessage("", tool_calls=[call], usage_metadata=usage), AIMessage(answer, usage_metadata=usage)]
    agent = create_agent(Model(messages=iter(replies)), [refund_status], system_prompt="Help.", name="support")
    agent.invoke({"messages": [("user", QUESTION)]})


if __name__ == "__main__":
    framework, grpc_port, http_port = sys.argv[1:]
    provider = TracerProvider(resource=Resource.create({"service.name": framework}))
    both = Switch(
        GrpcExporter(f"http://127.0.0.1:{grpc_port}"), HttpExporter(f"http://127.0.0.1:{http_port}/v1/traces")
    )
    provider.add_span_processor(SimpleSpanProcessor(both))
    trace.set_tracer_provider(provider)
    if framework == "langgraph":
        from openinference.instrumentation.langchain import LangChainInstrumentor

        LangChainInstrumentor().instrument()
    for each in ANSWERS:
        asyncio.run({"adk": run_adk, "langgraph": run_langgraph}[framework](each))
