"""LangChain's and LangGraph's own JSON, which several instrumentations pass on as it is. Not itself a dialect."""

from typing import Any

from harnest_otel.model import ToolCall
from harnest_otel.rebuild.messages import Message, read_message, read_messages, said, tool_result
from harnest_otel.rebuild.step import AGENT, CHAIN, MODEL, Step
from harnest_otel.rebuild.values import as_dict, as_list, as_name, as_text, dumps, first, is_repr, python_literal

SET_THREAD_ID = "Run the graph with config={'configurable': {'thread_id': ...}}."
CONVERSATION_KEYS = ("thread_id", "session_id", "conversation_id")
PLACING_KEYS = ("langgraph_node", "lc_agent_name", "ls_integration")

_GRAPHS = ("langgraph", "langchain_create_agent")
_REQUEST_KEYS = (
    *("input", "question", "query", "user_input", "task", "prompt"),
    *("user_message", "user_msg", "user_prompt", "message"),
)
_ANSWER_KEYS = ("output", "answer", "response", "result", "generation", "_value")


def place(step: Step, name: str, metadata: dict[str, Any]) -> None:
    """Fills in what a run's metadata says of its place in a graph."""
    node, agent = metadata.get("langgraph_node"), as_name(metadata.get("lc_agent_name"))
    if node is not None:
        step.starts_turn = False
    if step.role is MODEL:
        step.stage, step.agent = as_name(node), agent
    elif step.role is CHAIN:
        is_graph = node is None and (name == "LangGraph" or metadata.get("ls_integration") in _GRAPHS)
        if is_graph or name == agent:
            step.role = AGENT
        if is_graph:
            step.starts_turn = True
        step.agent = agent or (as_name(name) if is_graph and name != "LangGraph" else None)


def state_request(state: Any) -> list[Message]:
    """The messages, or the question, in a chain's input."""
    if type(state) is dict and "messages" not in state:
        state = first(state, _REQUEST_KEYS)
    messages = state["messages"] if type(state) is dict and "messages" in state else state
    if type(messages) is not list or _is_pair(messages):
        messages = [messages]
    return [message for value in messages if (message := _input_message(value))]


def state_answer(state: Any) -> Message | None:
    """The closing message, or the answer, in a chain's output."""
    if type(state) is str and state.startswith("{'"):
        state = python_literal(state)
        if type(state) is str:
            return None
    if type(state) is not dict:
        return _spoken("assistant", state)
    messages = state.get("messages", state)
    last = read_message(messages[-1] if type(messages) is list and messages else messages)
    if last and last.role == "assistant":
        return last
    answer = first(state, _ANSWER_KEYS)
    if state.get("structured_response"):
        answer = dumps(state["structured_response"])
    last = _spoken("assistant", answer) or read_message(answer) or read_message(as_dict(answer).get("response"))
    return last if last and last.role == "assistant" else None


def model_prompt(value: Any) -> list[Message]:
    batches = as_list(as_dict(value).get("messages"))
    messages = batches[0] if batches and type(batches[0]) is list else batches
    return read_messages(messages) or state_request(as_dict(value).get("prompts"))


def model_reply(value: Any) -> Message | None:
    generations = as_list(as_dict(value).get("generations"))
    candidates = generations[0] if generations and type(generations[0]) is list else generations
    generation = as_dict(candidates[0]) if candidates else {}
    reply = read_message(generation.get("message"), "assistant")
    return reply if reply and (reply.texts or reply.calls) else said("assistant", generation.get("text")) or reply


def is_command(value: Any) -> bool:
    return type(value) is dict and "goto" in value and "update" in value


def add_tool_output(tool: ToolCall, output: Any) -> None:
    """A tool gives a ToolMessage, a Command that appends one, or a plain value."""
    if is_command(output):
        output = (as_list(as_dict(output["update"]).get("messages")) or [output])[-1]
    is_message = type(output) is dict and output.get("type") in ("tool", "constructor")
    message = read_message(output) if is_message else None
    if message and message.results:
        shown = message.results[0]
        tool.result, tool.error, tool.call_id = shown.result, shown.error, tool.call_id or shown.call_id
    else:
        tool.result = tool_result(output)


def documents(value: Any) -> list[str]:
    found = map(as_dict, as_list(as_dict(value).get("documents")) or as_list(value))
    return [text for one in found if (text := as_text(as_dict(one.get("kwargs", one)).get("page_content")))]


def _is_pair(value: Any) -> bool:
    return type(value) is list and len(value) == 2 and value[0] in ("user", "human", "assistant", "ai", "system")


def _input_message(value: Any) -> Message | None:
    if _is_pair(value):
        return read_message({"role": value[0], "content": value[1]})
    return _spoken("user", value) or read_message(value)


def _spoken(role: str, value: Any) -> Message | None:
    return said(role, value) if type(value) is str and not is_repr(value) else None
