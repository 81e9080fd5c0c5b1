"""Spans of one trace whose parts can be sent at different times, and a look at all that the store holds of them."""

import json

import sqlalchemy as sa
from zstandard import ZstdError

from harnest_otel.store import schema
from harnest_otel.store.packing import unpack
from tests.support.export_requests import CHAT, START_NS, key_values, record, span

CARD = " ".join(["4111", *["1111"] * 3])
ASKS = {"type": "tool_call", "id": "call_0123456789abcdef", "name": "approve"}


def forbidding(pattern):
    return {"forbidden": {"metric": "regex", "negate": True, "forbidden": pattern}}


def message(role, part):
    return {"role": role, "parts": [{"type": "text", "content": part} if type(part) is str else part]}


def content(question, answer, result=None):
    prompt = [message("user", question)]
    if result:
        returned = {"type": "tool_call_response", "id": ASKS["id"], "response": result}
        prompt += [message("assistant", ASKS), message("tool", returned)]
    reply = [message("assistant", answer)]
    return {"gen_ai.input.messages": json.dumps(prompt), "gen_ai.output.messages": json.dumps(reply)}


def chat(number, parent, question=None, answer=None, start=0, result=None, trace=1):
    said = content(question, answer, result) if question else {}
    return span(trace, number, CHAT | said | {"gen_ai.usage.input_tokens": 10}, parent=parent, start=start)


def content_record(number, question, answer, trace=1):
    details = record(trace, number, "gen_ai.client.inference.operation.details")
    details.attributes.extend(key_values(content(question, answer)))
    details.time_unix_nano = START_NS
    return details


def agent(number, name="clerk", parent=None, trace=1, **times):
    return span(trace, number, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}, parent, **times)


def tool(number, parent, result, start=1, seconds=1):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "approve"}
    attributes |= {"gen_ai.tool.call.id": ASKS["id"], "gen_ai.tool.call.result": result}
    return span(1, number, attributes, parent, start=start, seconds=seconds)


def all_stored_bytes(rig):
    def readable(value):
        try:
            return unpack(value) if isinstance(value, bytes) else str(value).encode()
        except ZstdError:
            return value

    with rig.database.read() as transaction:
        rows = [row for table in schema.metadata.tables.values() for row in transaction.execute(sa.select(table))]
    return b"".join(readable(value) for row in rows for value in row)
