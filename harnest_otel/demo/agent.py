"""One release of the shop's ADK agent, as a process. Like any agent, it knows the evaluator only as an OTLP endpoint.

Each line of input is a customer's number. Each is answered with a line of JSON, and the process ends with its input.
"""

import asyncio
import json
import sys
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.agents.run_config import RunConfig
from google.adk.models.base_llm import BaseLlm
from google.adk.runners import InMemoryRunner
from google.genai import types
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from harnest_otel.demo import live, shop
from harnest_otel.demo.scripted_model import ScriptedModel
from harnest_otel.model.garbage import collect_rarely


def export_traces(release: str) -> None:
    """The endpoint is OTEL_EXPORTER_OTLP_ENDPOINT."""
    resource = {
        "service.name": shop.SERVICE,
        "service.version": release,
        "deployment.environment.name": shop.ENVIRONMENT,
    }
    provider = TracerProvider(resource=Resource.create(resource), shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), schedule_delay_millis=500))
    trace.set_tracer_provider(provider)


def live_model() -> BaseLlm:
    from google.adk.labs.openai import OpenAILlm

    from harnest_otel.metrics.judge import judge_model

    return OpenAILlm(model=judge_model(), client=live.client())


def report_tool_error(error: Exception, **_: Any) -> dict[str, str]:
    return {"error": str(error)}


async def answer(runner: InMemoryRunner, customer: int) -> None:
    user, error = f"customer-{customer}", None
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id=user)
    message = types.Content(role="user", parts=[types.Part(text=shop.question(customer))])
    limits = RunConfig(max_llm_calls=live.MOST_CALLS_PER_ANSWER)
    with trace.get_tracer(shop.SERVICE).start_as_current_span("POST /chat", kind=trace.SpanKind.SERVER) as span:
        try:
            async for _ in runner.run_async(
                user_id=user, session_id=session.id, new_message=message, run_config=limits
            ):
                pass
        except Exception as failure:  # noqa: BLE001 - the demo shows it
            error = f"{type(failure).__name__}: {failure}"
    trace_id = trace.format_trace_id(span.get_span_context().trace_id)
    print(json.dumps({"customer": customer, "trace_id": trace_id, "error": error}), flush=True)


async def serve(release: str, model: BaseLlm) -> None:
    export_traces(release)
    agent = LlmAgent(
        name=shop.AGENT,
        model=model,
        instruction=shop.INSTRUCTIONS[release],
        tools=[shop.track_order, shop.return_terms, shop.email_order_history],
        on_tool_error_callback=report_tool_error,
    )
    runner = InMemoryRunner(agent=agent, app_name="acme_shop")
    answering = set()
    while line := await asyncio.to_thread(sys.stdin.readline):
        task = asyncio.create_task(answer(runner, int(line)))
        answering.add(task)
        task.add_done_callback(answering.discard)


if __name__ == "__main__":
    collect_rarely()
    version, kind = sys.argv[1:]
    asyncio.run(serve(version, live_model() if kind == "live" else ScriptedModel(release=version)))
