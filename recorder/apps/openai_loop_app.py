"""A hand-written tool loop on the OpenAI SDK. The application itself opens no span."""

import json

from harness import MAIN, SCRIPT, URL, Ask, make_tool, run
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


def build(scenario: str, session: str) -> Ask:
    client = OpenAI(base_url=URL + "/v1", max_retries=0)
    messages = [{"role": "system", "content": MAIN["prompt"]}]

    def complete():
        request = {"model": MAIN["openai"], "messages": messages, "tools": TOOLS}
        if scenario != "streaming":
            return client.chat.completions.create(**request).choices[0].message.model_dump(exclude_none=True)
        text, calls = "", {}
        for chunk in client.chat.completions.create(**request, stream=True, stream_options={"include_usage": True}):
            for choice in chunk.choices:
                text += choice.delta.content or ""
                for c in choice.delta.tool_calls or []:
                    call = calls.setdefault(
                        c.index,
                        {"id": c.id, "type": "function", "function": {"name": c.function.name, "arguments": ""}},
                    )
                    call["function"]["arguments"] += c.function.arguments or ""
        return {"role": "assistant", "content": text or None, **({"tool_calls": list(calls.values())} if calls else {})}

    def ask(text: str) -> str | None:
        messages.append({"role": "user", "content": text})
        while True:
            message = complete()
            messages.append(message)
            if not message.get("tool_calls"):
                return message["content"]
            for c in message["tool_calls"]:
                try:
                    out = make_tool(c["function"]["name"], is_async=False)(**json.loads(c["function"]["arguments"]))
                except RuntimeError as e:
                    out = f"Error: {e}"
                messages.append(
                    {
                        "role": "tool",
                        "tool_call_id": c["id"],
                        "content": out if isinstance(out, str) else json.dumps(out),
                    }
                )

    return ask


run(build)
