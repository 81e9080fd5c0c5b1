"""A hand-written tool loop on the OpenAI SDK. It opens no span, unless a vendor's SDK is set up around it."""

import json
from contextlib import nullcontext
from functools import cache

import vendors
from harness import MAIN, OPTIONS, SCRIPT, URL, Ask, make_tool, run
from openai import OpenAI

KINDS = {
    "str": {"type": "string"},
    "int": {"type": "integer"},
    "float": {"type": "number"},
    "bool": {"type": "boolean"},
    "dict": {"type": "object"},
    "list[str]": {"type": "array", "items": {"type": "string"}},
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": n,
            "description": t["doc"],
            "parameters": {
                "type": "object",
                "properties": {p: KINDS[k] for p, k in t["params"].items()},
                "required": list(t["params"]),
            },
        },
    }
    for n, t in SCRIPT["tools"].items()
]


@cache
def set_up_vendor() -> vendors.Vendor:
    return getattr(vendors, OPTIONS["vendor"])() if OPTIONS["vendor"] else vendors.Vendor(session=nullcontext)


def build(scenario: str, session: str) -> Ask:
    vendor = set_up_vendor()
    create = vendor.create or OpenAI(base_url=URL + "/v1", max_retries=0).chat.completions.create
    messages = [{"role": "system", "content": MAIN["prompt"]}]

    def complete():
        request = {"model": MAIN["openai"], "messages": messages, "tools": TOOLS}
        if scenario != "streaming":
            return create(**request).choices[0].message.model_dump(exclude_none=True)
        text, calls = "", {}
        for chunk in create(**request, stream=True, stream_options={"include_usage": True}):
            for choice in chunk.choices:
                text += choice.delta.content or ""
                for c in choice.delta.tool_calls or []:
                    call = calls.setdefault(
                        c.index,
                        {"id": c.id, "type": "function", "function": {"name": c.function.name, "arguments": ""}},
                    )
                    call["function"]["arguments"] += c.function.arguments or ""
        return {"role": "assistant", "content": text or None, **({"tool_calls": list(calls.values())} if calls else {})}

    @vendor.agent
    def answer(text: str) -> str | None:
        messages.append({"role": "user", "content": text})
        while True:
            message = complete()
            messages.append(message)
            if not message.get("tool_calls"):
                return message["content"]
            for c in message["tool_calls"]:
                try:
                    tool = vendor.tool(make_tool(c["function"]["name"], is_async=False))
                    out = tool(**json.loads(c["function"]["arguments"]))
                except RuntimeError as e:
                    out = f"Error: {e}"
                messages.append(
                    {
                        "role": "tool",
                        "tool_call_id": c["id"],
                        "content": out if isinstance(out, str) else json.dumps(out),
                    }
                )

    def ask(text: str) -> str | None:
        with vendor.session(session):
            return answer(text)

    return ask


run(build, flush=lambda: set_up_vendor().flush())
