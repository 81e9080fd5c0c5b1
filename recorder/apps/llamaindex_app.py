"""LlamaIndex's FunctionAgent."""

from harness import MAIN, URL, Ask, run, tools
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.workflow import Context
from llama_index.llms.openai import OpenAI
from openinference.instrumentation import using_session


def build(scenario: str, session: str) -> Ask:
    usage = {"stream_options": {"include_usage": True}}
    model = OpenAI(MAIN["openai"], api_base=URL + "/v1", max_retries=0, additional_kwargs=usage)
    agent = FunctionAgent(
        name=MAIN["name"], system_prompt=MAIN["prompt"], llm=model, tools=tools(MAIN), streaming=scenario == "streaming"
    )
    context = Context(agent)

    async def ask(text: str) -> str | None:
        with using_session(session):
            return (await agent.run(text, ctx=context)).response.content

    return ask


run(build)
