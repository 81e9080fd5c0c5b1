"""A shop's support agent, whose second release makes up refunds."""

import json
import random
from itertools import count

from tests.support.export_requests import span, traces

MODEL = "gpt-4.1-mini"
NAME = {"service": "shop", "environment": "production", "agent": "support"}
MADE_UP = "A voucher of 250 euros has been added to your account."
REASON = "Nothing the agent was given mentions “250”."
INSTRUCTIONS = "Help the shop's customers."
CONFIG = {
    "owner": "support-team",
    "criteria": {"hallucinations_v1": 0.9},
    "sampling": {"rate": 1},
    "console": {"trace_url": "http://127.0.0.1:1/trace/{trace_id}?span={span_id}"},
}
_QUESTIONS = ("Where is my order {}?", "Has order {} left the warehouse yet?", "When will order {} arrive?")
_traces = count(0xA1 << 120)


def turn(question, answer, *, end, seconds=2.0, agent="support", conversation=None, tool="look_up_order", **options):
    """A model call that asks for a tool, the tool's call, and the model call that answers."""
    trace, result = options.get("trace") or next(_traces), options.get("result", {"status": "shipped"})
    lines = [*options.get("earlier", ()), ("user", question)]
    said = [{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in lines]
    asked = {"type": "tool_call", "id": "call-1", "name": tool, "arguments": {"query": question}}

    def model_call(part):
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": options.get("model", MODEL)}
        attributes |= {"gen_ai.usage.input_tokens": 900 + len(question), "gen_ai.usage.output_tokens": 60}
        content = {
            "gen_ai.system_instructions": [{"type": "text", "content": options.get("instructions", INSTRUCTIONS)}],
            "gen_ai.input.messages": said,
            "gen_ai.output.messages": [{"role": "assistant", "parts": [part]}],
        }
        return attributes | ({key: json.dumps(value) for key, value in content.items()} if answer else {})

    tool_call = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool, "gen_ai.tool.call.id": "call-1"}
    if answer:
        tool_call["gen_ai.tool.call.arguments"] = json.dumps(asked["arguments"])
        tool_call["gen_ai.tool.call.result"] = json.dumps(result)
    head = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent}
    head["gen_ai.conversation.id"] = conversation or f"chat-{trace % 10**6}"
    head |= options.get("attributes", {})
    steps = [(head, 0, 1), (model_call(asked), 0.01, 0.35), (tool_call, 0.36, 0.55)]
    steps.append((model_call({"type": "text", "content": answer}), 0.56, 0.99))
    first, spans = options.get("first_span", 1), []
    for number, (attributes, since, until) in enumerate(steps):
        spans.append(step := span(trace, first + number, {}, parent=first if number else None))
        for key, value in attributes.items():
            step.attributes.add(key=key, value={"int_value" if isinstance(value, int) else "string_value": value})
        step.start_time_unix_nano, step.end_time_unix_nano = (
            int((end - seconds * (1 - share)) * 1e9) for share in (since, until)
        )
    if error := options.get("error"):
        spans[0].status.code, spans[0].status.message = spans[0].status.STATUS_CODE_ERROR, error
    return spans


def request(spans, version="1.0", service="shop", environment="production"):
    resource = {"service.version": version} | ({"deployment.environment.name": environment} if environment else {})
    return traces(*spans, service=service, resource=resource)


def release(version, invocations, making_up, *, start, end, agent="support", seed=0, **options):
    rng, spans = random.Random(f"{version} {invocations} {agent} {seed}"), []
    for at in sorted(rng.uniform(start, end) for _ in range(invocations)):
        order = rng.randint(4000, 4999)
        answer = f"Order {order} has shipped and arrives on Friday." + (f" {MADE_UP}" * (rng.random() < making_up))
        result = {"order": order, "status": "shipped", "arrives": "Friday"}
        question, seconds = rng.choice(_QUESTIONS).format(order), rng.lognormvariate(0.5, 0.4)
        spans += turn(question, answer, end=at, seconds=seconds, agent=agent, result=result, **options)
    return request(spans, version)
