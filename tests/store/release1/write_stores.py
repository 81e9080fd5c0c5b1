"""Writes the stores that `test_upgrade.py` opens, and what release 1 itself made of them.

It needs release 1's package and test helpers, so run it from a checkout of that release (commit 347aff9):

    PYTHONPATH=. python PATH/TO/write_stores.py

Each archive holds an SQL dump, the config, the clock's time at the dump, and what release 1 then showed: at once, and
after it had emptied every queue.
"""

import json
import lzma
import os
import re
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import msgspec
from harnest_otel.pipeline.backfill import Backfill
from harnest_otel.pipeline.backlog import Backlog
from harnest_otel.store.traffic import Traffic

from harnest_otel.config import Match
from harnest_otel.demo.judge import ScriptedJudge
from harnest_otel.model import Signal
from harnest_otel.pipeline import folding, watching
from harnest_otel.store import drift, retention
from harnest_otel.store.opening import open_database
from tests.console.conftest import Console
from tests.support.backend import Backend
from tests.support.export_requests import CHAT, START_NS, logs, record, span, traces
from tests.support.postgres import Postgres
from tests.support.programs import require
from tests.support.rig import Rig, turn_spans

BEGAN_AT = 1_750_000_000
REFUSAL = "I'm sorry, but I can't help with that."
VERDICT = json.dumps({"score": 0.75, "reasoning": "Mostly done."})
TURNS = [("Weather in Oslo?", "It is cold."), ("And tomorrow?", "It gets colder."), ("And then?", "It snows.")]
EVAL_SET = {
    "eval_set_id": "weather",
    "eval_cases": [
        {
            "evalId": "oslo",
            "conversation": [
                {"userContent": {"parts": [{"text": asked}]}, "finalResponse": {"parts": [{"text": answer}]}}
                for asked, answer in TURNS[:2]
            ],
        }
    ],
}
PLANNER = {"latency": 0.5, "task_completion": 0.5, "goal_accuracy": 0.5, "exact_match": 1.0}
CONFIG = {
    "screens": False,
    "criteria": {"refusal": 0.5},
    "sampling": {"rate": 1},
    "eval_sets": ["weather.evalset.json"],
    "overrides": [{"match": {"agent": "planner"}, "owner": "travel", "criteria": PLANNER}],
}


def seconds_in(rig):
    """The `start` at which a span of the helpers ends about now."""
    return int(time.time() + rig.database.clock_offset) - START_NS // 10**9 - 3


def clerk_turns(rig, numbers, version, refusing_every):
    spans = [
        each
        for number in numbers
        for each in turn_spans(
            number, answer="Hello." if number % refusing_every else REFUSAL, start=seconds_in(rig) - 1
        )
    ]
    rig.receive(traces(*spans, resource={"service.version": version}))


def planner_turn(rig, trace, conversation, turn, with_root=True):
    """One turn with a tool call, whose model calls show the turns before it."""

    def message(role, part):
        return {"role": role, "parts": [part]}

    def messages(index):
        call = {"type": "tool_call", "id": f"{conversation}-{index}", "name": "forecast", "arguments": {"day": index}}
        return [
            message("user", {"type": "text", "content": TURNS[index][0]}),
            message("assistant", call),
            message("tool", {"type": "tool_call_response", "id": call["id"], "response": {"celsius": -index}}),
            message("assistant", {"type": "text", "content": TURNS[index][1]}),
        ]

    def model_call(said):
        content = {
            "gen_ai.system_instructions": [{"type": "text", "content": "Report the weather."}],
            "gen_ai.tool.definitions": [{"type": "function", "name": "forecast", "description": "Tells the weather."}],
            "gen_ai.input.messages": said[:-1],
            "gen_ai.output.messages": said[-1:],
        }
        usage = {"gen_ai.request.model": "gpt-4.1", "gen_ai.usage.input_tokens": 700, "gen_ai.usage.output_tokens": 30}
        return CHAT | usage | {key: json.dumps(value) for key, value in content.items()}

    said, start = [each for index in range(turn + 1) for each in messages(index)], seconds_in(rig)
    tool = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "forecast",
        "gen_ai.tool.call.id": f"{conversation}-{turn}",
        "gen_ai.tool.call.arguments": json.dumps({"day": turn}),
        "gen_ai.tool.call.result": json.dumps({"celsius": -turn}),
    }
    head = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "planner",
        "gen_ai.conversation.id": conversation,
        "user.id": f"user-of-{conversation}",
    }
    steps = [model_call(said[:-2]), tool, model_call(said)]
    spans = [span(trace, 2 + index, step, parent=1, start=start + index) for index, step in enumerate(steps)]
    spans += [span(trace, 1, head, start=start, seconds=3)] * with_root
    resource = {"service.version": "7", "deployment.environment.name": "production"}
    rig.receive(traces(*spans, service="travel", resource=resource))


def fill(database, folder, forward):
    """Leaves something in every table and queue. Returns the rig of the service that was running last."""
    rig = Rig(database, folder, CONFIG)
    console = Console(rig)
    for first in range(0x1001, 0x1001 + 2400, 200):
        clerk_turns(rig, range(first, first + 200), "1.0", refusing_every=50)
        rig.wait(11)
        console.settle()
        rig.skip(8 * 3600)
    # Those warmed the detector up. Their rows would only make the archive large.
    with database.write() as transaction:
        while retention.expire_results(transaction, rig.config.retention.model_copy(update={"results_days": 0})):
            pass
    for turn in range(3):
        planner_turn(rig, 0x100 + turn, "scored", turn)
        rig.wait(11)
    rig.evaluate()
    rig.wait(601)
    rig.evaluate()
    clerk_turns(rig, range(0x2000, 0x2000 + 40), "1.1", refusing_every=2)
    rig.wait(11)
    console.settle()
    with database.write() as transaction:
        while retention.expire_spans(transaction, rig.config.retention.model_copy(update={"spans_hours": 0})):
            pass

    trial = Rig(database, folder, CONFIG | {"criteria": {"refusal": 0.5, "pii": 1.0}})
    Backfill(Backlog(database, trial.plan, ["pii"], Traffic(Match(agent=["planner"])), 1), trial.metrics).score(
        lambda _: 0
    )
    for trace, metric, right in [
        (0x100, "task_completion", True),
        (0x101, "task_completion", False),
        (0x101, "pii", True),
        (0x2000, "refusal", True),
        (0x2002, "refusal", False),
    ]:
        address = f"/api/v1/invocations/{trace:032x}/{1:016x}/marks"
        console.post(address, json={"metric": metric, "right": right}).raise_for_status()

    # From here on nothing is folded, observed, evaluated or forwarded.
    rig = Rig(database, folder, CONFIG | {"forward": forward})
    clerk_turns(rig, [0x3000, 0x3001], "1.1", refusing_every=2)
    rig.wait(11)
    rig = Rig(database, folder, CONFIG | {"forward": forward | {"mode": "inline"}})
    for turn in range(2):
        planner_turn(rig, 0x200 + turn, "queued", turn)
        rig.wait(11)
    planner_turn(rig, 0x202, "queued", 2)
    planner_turn(rig, 0x300, "unfinished", 0, with_root=False)
    rig.receive_spans(span(0x400, 1, {"http.route": "/healthz"}, start=seconds_in(rig)))
    rig.receive(logs(record(trace=None, event_name="plain")), Signal.LOGS)
    return rig


def shown(rig):
    console, invocations = Console(rig), {}
    for stored in rig.stored():
        invocation = stored.case.invocation
        page = console.api(f"/invocations/{invocation.trace_id}/{invocation.span_id}")
        invocations[invocation.trace_id] = {
            "invocation": invocation,
            "golden": stored.case.golden,
            "override": stored.override,
            "results": page["results"],
        }
    with rig.database.read() as transaction:
        incidents, statuses = drift.list_incidents(transaction), drift.statuses(transaction)
    return {
        "invocations": invocations,
        "incidents": incidents,
        "statuses": statuses,
        "agreement": console.api("/agreement"),
        "scrape": rig.scrape().text,
    }


def drain(rig):
    for seconds in (11, 601, 601):
        rig.wait(seconds)
        rig.evaluate()
        rig.forward()
    while watching.advance(rig.database, rig.config).more or folding.fold(rig.database, rig.config.labels):
        pass


def write(name, url, folder, dump):
    (folder / "weather.evalset.json").write_text(json.dumps(EVAL_SET))
    with closing(open_database(url)) as database, Backend() as backend:
        database.clock_offset = BEGAN_AT - time.time()
        rig = fill(database, folder, {"endpoint": backend.url(), "logs_endpoint": backend.url()})
        archive = {"sql": dump(), "now": time.time() + database.clock_offset, "config": CONFIG, "eval_set": EVAL_SET}
        archive["opened"] = shown(rig)
        drain(rig)
        archive["drained"] = shown(rig)
        archive["spans"] = [(each.trace_id, each.span_id, each.parent_id, each.attributes) for each in backend.spans()]
        archive["logs"] = [(each.trace_id, each.event_name, each.attributes) for each in backend.logs()]
    Path(__file__).with_name(f"{name}.json.xz").write_bytes(lzma.compress(msgspec.json.encode(archive), preset=9))


def dump_sqlite(path):
    with closing(sqlite3.connect(path)) as connection:
        return "\n".join(connection.iterdump())


def dump_postgres(url):
    program = Path(require("initdb")).resolve().with_name("pg_dump")
    words = [program, "--no-owner", "--no-privileges", "--rows-per-insert=1000", url]
    sql = subprocess.run(words, check=True, capture_output=True, text=True).stdout
    # Settings and psql's own commands differ between versions of PostgreSQL.
    return re.sub(r"(?m)^(--|\\|SET ).*\n", "", sql)


if __name__ == "__main__":
    with ScriptedJudge(lambda _: VERDICT) as judge, tempfile.TemporaryDirectory() as scratch, Postgres() as server:
        os.environ.update(judge.environment, NO_GCE_CHECK="true")
        file, address = Path(scratch, "harnest.db"), server.new_database()
        write("sqlite", f"sqlite:///{file}", Path(scratch), lambda: dump_sqlite(file))
        write("postgres", address, Path(scratch), lambda: dump_postgres(address))
