"""Turns as the OTLP bytes that Google ADK sends for them."""

import json

from tests.support.export_requests import span, traces

MODEL = "gpt-4.1-mini"


def write_turns(path, turns, *, agent="forecaster", conversation="chat"):
    spans = [each for index, turn in enumerate(turns) for each in _spans(turn, index, agent, conversation)]
    path.write_bytes(traces(*spans, service="weather", scope="gcp.vertex.agent").SerializeToString())
    return path


def _spans(turn, index, agent, conversation):
    common = {"gen_ai.agent.name": agent, "gen_ai.conversation.id": conversation or f"chat-{index}"}
    said = [{"role": "user", "parts": [{"type": "text", "content": turn.user}]}]
    steps = []
    for number, tool in enumerate(turn.tools):
        call_id = f"call-{index}-{number}"
        call = {"type": "tool_call", "id": call_id, "name": tool.name, "arguments": tool.args}
        steps += [_model_call(turn, said, call), _tool_call(turn, tool, call_id)]
        result = {"type": "tool_call_response", "id": call_id, "response": tool.result}
        said = [*said, {"role": "assistant", "parts": [call]}, {"role": "tool", "parts": [result]}]
    steps.append(_model_call(turn, said, {"type": "text", "content": turn.answer}))

    trace = int.from_bytes(f"{agent:.8}{index:08}".encode())
    outer = {"gen_ai.operation.name": "invoke_agent", **common, **turn.attributes}
    root = span(trace, 1, outer, name=f"invoke_agent {agent}", start=100 * index)
    root.end_time_unix_nano = root.start_time_unix_nano + int(turn.seconds * 1e9)
    length = int(turn.seconds * 1e9) // len(steps)
    for number, (name, attributes) in enumerate(steps):
        step = span(trace, number + 2, common | attributes, parent=1, name=name)
        step.start_time_unix_nano = root.start_time_unix_nano + number * length
        step.end_time_unix_nano = step.start_time_unix_nano + length - 1
        if "error.type" in attributes:
            step.status.code = step.status.STATUS_CODE_ERROR
        yield step
    if turn.complete:
        yield root


def _model_call(turn, said, part):
    attributes = {"gen_ai.operation.name": "generate_content", "gen_ai.request.model": MODEL}
    if turn.tokens:
        attributes |= dict(zip(("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"), turn.tokens, strict=True))
    if turn.content:
        attributes |= {
            "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Report the weather."}]),
            "gen_ai.input.messages": json.dumps(said),
            "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": [part], "finish_reason": "stop"}]),
        }
    return f"generate_content {MODEL}", attributes


def _tool_call(turn, tool, call_id):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool.name,
        "gen_ai.tool.call.id": call_id,
    }
    if turn.content:
        attributes["gen_ai.tool.call.arguments"] = json.dumps(tool.args)
        attributes["gen_ai.tool.call.result"] = json.dumps(tool.result)
    if tool.fails:
        attributes["error.type"] = "TOOL_ERROR"
    return f"execute_tool {tool.name}", attributes
