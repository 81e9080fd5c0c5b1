"""OpenAI Agents SDK on the Responses API."""

from agents import (
    Agent,
    RunConfig,
    Runner,
    SQLiteSession,
    function_tool,
    set_default_openai_client,
    set_trace_processors,
)
from harness import MAIN, OPTIONS, SUB, URL, Ask, run, tools
from openai import AsyncOpenAI

set_trace_processors([])  # The default one uploads to the vendor.
set_default_openai_client(AsyncOpenAI(base_url=URL + "/v1", max_retries=0), use_for_tracing=False)


def build(scenario: str, session: str) -> Ask:
    def make(spec, **kw):
        return Agent(
            name=spec["name"],
            instructions=spec["prompt"],
            model=spec["openai"],
            tools=[function_tool(f, strict_mode=False) for f in tools(spec)],
            **kw,
        )

    agent = make(MAIN, handoffs=[make(SUB)] if scenario == "handoff" else [])
    if scenario == "agent_as_tool":
        agent.tools.append(make(SUB).as_tool(SUB["name"], SUB["description"]))
    kw = {
        "session": SQLiteSession(session),
        "run_config": RunConfig(group_id=session, trace_include_sensitive_data=not OPTIONS.get("no_content")),
    }

    async def ask(text: str) -> str | None:
        if scenario != "streaming":
            return (await Runner.run(agent, text, **kw)).final_output
        result = Runner.run_streamed(agent, text, **kw)
        async for _ in result.stream_events():
            pass
        return result.final_output

    return ask


run(build, {"delegate_arg": "input", "transfer": {"name": "transfer_to_" + SUB["name"], "args": {}, "as_tool": False}})
