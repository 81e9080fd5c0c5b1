"""Pydantic AI with its built-in instrumentation."""

from harness import MAIN, OPTIONS, SUB, URL, Ask, run, tools
from openai import AsyncOpenAI
from pydantic_ai import Agent, ModelRetry, Tool
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

Agent.instrument_all(InstrumentationSettings(include_content=not OPTIONS.get("no_content")))


def build(scenario: str, session: str) -> Ask:
    def make(spec, extra=()):
        provider = OpenAIProvider(openai_client=AsyncOpenAI(base_url=URL + "/v1", max_retries=0))
        own = tools(spec, wrap_error=ModelRetry if scenario == "tool_error" else RuntimeError)
        return Agent(
            OpenAIChatModel(spec["openai"], provider=provider),
            name=spec["name"],
            instructions=spec["prompt"],
            tools=own + list(extra),
        )

    async def delegate(request: str) -> str:
        return (await make(SUB).run(request)).output

    async def drain(ctx, events):
        async for _ in events:
            pass

    agent = make(
        MAIN, [Tool(delegate, name=SUB["name"], description=SUB["description"])] if scenario == "agent_as_tool" else []
    )
    history = []

    async def ask(text: str) -> str | None:
        result = await agent.run(
            text,
            message_history=list(history),
            conversation_id=session,
            event_stream_handler=drain if scenario == "streaming" else None,
        )
        history[:] = result.all_messages()
        return result.output

    return ask


run(build, {"delegate_arg": "request"})
