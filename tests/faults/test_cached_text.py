"""A purge cannot reach another process's memory, so no cache may keep a trace's text for long."""

import json
import subprocess
import sys

from tests.support.export_requests import CHAT, span, traces, write_requests
from tests.support.late import message

NAME = "Zorbalina"
SCORE_AND_LIST_WHAT_REMAINS = """
import gc, sys, threading
import harnest_otel

def remaining():
    gc.collect()
    seen, waiting, found = set(), gc.get_objects(), set()
    while waiting:
        each = waiting.pop()
        if id(each) not in seen:
            seen.add(id(each))
            waiting += gc.get_referents(each)
            text = each.decode("latin-1") if type(each) is bytes else each
            if type(text) is str and text is not name and name in text.lower():
                found.add(text[:80])
    return sorted(found)

name = input().lower()
harnest_otel.score(harnest_otel.read(sys.argv[1]))
print(bool(remaining()))
for timer in threading.enumerate():
    if isinstance(timer, threading.Timer):
        timer.function()
print(remaining())
"""


def test_no_text_remains_once_the_timers_have_run(tmp_path):
    tool = {"type": "function", "name": "cancel", "description": f"Cancels an order of {NAME}."}
    call = {
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": f"You serve {NAME}. Be brief. " * 20}]),
        "gen_ai.tool.definitions": json.dumps([tool]),
        "gen_ai.input.messages": json.dumps(
            [message("user", f"I am {NAME}, at {NAME}@example.com. Cancel order 4471.")]
        ),
        "gen_ai.output.messages": json.dumps([message("assistant", f"I have cancelled order 4471 for you, {NAME}.")]),
    }
    ran = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "cancel",
        "gen_ai.tool.call.result": json.dumps({"order": 4471, "owner": NAME}),
    }
    request = traces(
        span(1, 1, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": f"clerk of {NAME}"}, seconds=5),
        span(1, 2, ran, parent=1),
        span(1, 3, CHAT | call, parent=1, start=2),
        scope=f"library of {NAME}",
        resource={"user.name": NAME},
    )
    command = [sys.executable, "-c", SCORE_AND_LIST_WHAT_REMAINS, write_requests(tmp_path / "turn.pb", request)]
    done = subprocess.run(command, input=NAME, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["True", "[]"]
