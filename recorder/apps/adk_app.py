"""Google ADK, on its native Gemini path or through LiteLLM."""

from google.adk.agents import LlmAgent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.models.google_llm import Gemini
from google.adk.runners import InMemoryRunner
from google.adk.tools.agent_tool import AgentTool
from google.genai import types
from harness import MAIN, OPTIONS, SCRIPT, SUB, URL, Ask, loop, run, tools


def model(spec):
    if OPTIONS.get("litellm"):
        from google.adk.models.lite_llm import LiteLlm

        return LiteLlm(model="openai/" + spec["openai"], api_base=URL + "/v1", num_retries=0, max_retries=0)
    return Gemini(model=spec["gemini"], base_url=URL)


def build(scenario: str, session: str) -> Ask:
    sub = LlmAgent(
        name=SUB["name"], description=SUB["description"], instruction=SUB["prompt"], model=model(SUB), tools=tools(SUB)
    )
    extra = {"tools": tools(MAIN)}
    if scenario == "handoff":
        extra["sub_agents"] = [sub]
    if scenario == "agent_as_tool":
        extra["tools"].append(AgentTool(agent=sub))
    if scenario == "tool_error":  # without this callback, a tool that raises ends the turn (see tool_crash)
        extra["on_tool_error_callback"] = lambda tool, args, tool_context, error: {"error": str(error)}
    agent = LlmAgent(name=MAIN["name"], instruction=MAIN["prompt"], model=model(MAIN), **extra)
    app, user = SCRIPT["service"].replace("-", "_"), SCRIPT["user_id"]
    runner = InMemoryRunner(agent=agent, app_name=app)
    loop.run_until_complete(runner.session_service.create_session(app_name=app, user_id=user, session_id=session))
    config = RunConfig(streaming_mode=StreamingMode.SSE if scenario == "streaming" else StreamingMode.NONE)

    async def ask(text: str) -> str | None:
        answer = None
        message = types.Content(role="user", parts=[types.Part(text=text)])
        async for event in runner.run_async(user_id=user, session_id=session, new_message=message, run_config=config):
            if event.is_final_response() and event.content and event.content.parts:
                answer = "".join(p.text for p in event.content.parts if p.text and not p.thought)
        return answer

    return ask


run(
    build,
    {
        "delegate_arg": "request",
        "transfer": {"name": "transfer_to_agent", "args": {"agent_name": SUB["name"]}, "result": None, "as_tool": True},
    },
)
