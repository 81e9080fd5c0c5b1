"""Strands Agents with its built-in tracing. It always streams from the model."""

from harness import MAIN, SCRIPT, SUB, URL, Ask, run, tools
from strands import Agent, tool
from strands.models.openai import OpenAIModel


def build(scenario: str, session: str) -> Ask:
    def make(spec, extra=(), **kw):
        model = OpenAIModel(client_args={"base_url": URL + "/v1", "max_retries": 0}, model_id=spec["openai"])
        return Agent(
            model=model,
            name=spec["name"],
            system_prompt=spec["prompt"],
            callback_handler=None,
            retry_strategy=None,
            tools=[tool(f) for f in tools(spec)] + list(extra),
            **kw,
        )

    @tool(name=SUB["name"], description=SUB["description"])
    async def delegate(request: str) -> str:
        return str(await make(SUB).invoke_async(request)).removesuffix("\n")

    agent = make(
        MAIN,
        [delegate] if scenario == "agent_as_tool" else [],
        trace_attributes={"session.id": session, "user.id": SCRIPT["user_id"]},
    )

    async def ask(text: str) -> str | None:
        if scenario != "streaming":
            return str(await agent.invoke_async(text)).removesuffix("\n")
        return str([e async for e in agent.stream_async(text)][-1]["result"]).removesuffix("\n")

    return ask


run(build, {"delegate_arg": "request"})
