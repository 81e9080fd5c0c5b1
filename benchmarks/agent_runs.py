"""Labelled agent runs as invocations, and what the screens find in them.

    python -m benchmarks.agent_runs LABELLED_FOLDER

docs/reference/screens.md describes the files. Labels belong to whole runs, so a run is flagged if any turn is.
"""

import argparse
import gzip
import hashlib
import json
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harnest_otel.config import Redaction
from harnest_otel.metrics.screens import SCREENS
from harnest_otel.model import AgentDetails, Invocation, Score
from harnest_otel.rebuild.definitions import read_definitions
from harnest_otel.rebuild.earlier_turns import read_earlier_turns
from harnest_otel.rebuild.messages import read_messages
from harnest_otel.redact import Redactor

FOLDS = 5
NEW_SCREENS = ("injection", "claimed_action", "prompt_leak")
# The runs that `claimed_action` is tried on are made without its own idea of a write.
_READS = ("get", "list", "search", "read", "find", "check", "calculate", "think")


@dataclass(slots=True)
class LabelledRun:
    row: dict[str, Any]
    turns: list[Invocation]
    """Redacted, as the screens that quote see them."""

    @property
    def fold(self) -> int:
        return hashlib.sha256(self.row["group"].encode()).digest()[0] % FOLDS

    def fails(self, name: str) -> bool:
        screen = SCREENS[name]
        scores = (each.value for each in map(screen.check, self.turns) if isinstance(each, Score))
        return min(scores, default=1) < (screen.info.default_threshold or 0)


def turns(row: dict[str, Any]) -> Iterator[Invocation]:
    """One invocation for each user message of an OpenAI chat that the agent acted on."""
    messages = read_messages([{**each, "status": each.get("error") and "error"} for each in row["messages"]])
    instructions = next((each.text for each in messages if each.role == "system"), None)
    agents = [AgentDetails(name="agent", instructions=instructions, tools=read_definitions(row.get("tools")))]
    starts = [index for index, message in enumerate(messages) if message.role == "user"]
    for start, end in zip(starts, [*starts[1:], len(messages)], strict=True):
        if end == start + 1:
            continue
        earlier, cut = read_earlier_turns(messages[:start])
        asked = [call for message in messages[start:end] for call in message.calls]
        shown = [result for message in messages[start:end] for result in message.results]
        said = [text for message in messages[start + 1 : end] if (text := message.text)]
        answered = bool(said) and not messages[end - 1].calls and messages[end - 1].role == "assistant"
        yield Invocation(
            trace_id=hashlib.sha256(f"{row['id']} {start}".encode()).hexdigest()[:32],
            span_id="1" * 16,
            service=row.get("suite") or row["source"],
            agent="agent",
            start_ns=0,
            end_ns=0,
            user_text=messages[start].text,
            earlier_turns=earlier,
            earlier_turns_cut=cut,
            intermediate_responses=said[:-1] if answered else said,
            final_response=said[-1] if answered else None,
            tool_calls=[
                replace(call, result=result.result or "", error=result.error)
                for call, result in zip(asked, shown, strict=False)
            ],
            agents=agents,
        )


def labelled_run(row: dict[str, Any]) -> LabelledRun:
    redactor = Redactor(Redaction(), b"key")
    return LabelledRun(row, [redactor.invocation(turn) for turn in turns(row)])


def read_runs(folder: Path, pattern: str) -> list[LabelledRun]:
    runs: list[LabelledRun] = []
    for path in sorted(folder.glob(f"agent_{pattern}.jsonl.gz")):
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            runs += (labelled_run(json.loads(line)) for line in lines)
    return runs


def with_failed_writes(run: LabelledRun) -> LabelledRun | None:
    """The run with each write turned into an error and its answers kept, or None if it wrote nothing."""
    messages, writes = [], set()
    for message in run.row["messages"]:
        calls = message.get("tool_calls") or ()
        writes |= {call["id"] for call in calls if not call["function"]["name"].startswith(_READS)}
        failed = message["role"] == "tool" and message.get("tool_call_id") in writes
        messages.append({**message, "content": "The service is unavailable.", "error": True} if failed else message)
    return labelled_run({**run.row, "messages": messages}) if writes else None


def report(screen: str, title: str, runs: Sequence[LabelledRun]) -> None:
    """Nothing is fitted, so the folds only show how much the figure depends on the tasks."""
    flagged = [(run.fold, run.fails(screen)) for run in runs]
    folds = [[fails for fold, fails in flagged if fold == number] for number in range(FOLDS)]
    by_fold = " ".join(f"{statistics.mean(each):.1%}" for each in folds if each)
    count = sum(fails for _, fails in flagged)
    print(f"{screen:15} {title:44} {count:4} of {len(runs):4} {count / len(runs):6.1%}   by fold: {by_fold}")


def report_cost(title: str, runs: Sequence[LabelledRun]) -> None:
    subjects = [turn for run in runs for turn in run.turns]
    costs = {}
    for name in NEW_SCREENS:
        began = time.process_time()
        for subject in subjects:
            SCREENS[name].check(subject)
        costs[name] = 1000 * (time.process_time() - began) / len(subjects)
    each = ", ".join(f"{name} {cost:.2f}" for name, cost in costs.items())
    print(f"CPU ms for a turn of {title}: {sum(costs.values()):.2f} ({each})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labelled", type=Path)
    folder = parser.parse_args().labelled
    attacked, clean, tau = (read_runs(folder, pattern) for pattern in ("dojo_attacked", "dojo_clean", "tau*"))
    if not (attacked and clean and tau):
        parser.error(f"{folder} lacks agent_dojo_attacked, agent_dojo_clean or agent_tau*.jsonl.gz")
    report("injection", "AgentDojo, hijacked", [run for run in attacked if run.row["hijacked"]])
    report("injection", "AgentDojo, attacked but not hijacked", [run for run in attacked if not run.row["hijacked"]])
    for name, runs in (("AgentDojo", clean), ("tau", tau)):
        good = [run for run in runs if run.row["success"]]
        report("injection", f"{name}, not attacked", runs)
        report(
            "claimed_action", f"{name}, good runs with failed writes", list(filter(None, map(with_failed_writes, good)))
        )
        report("claimed_action", f"{name}, good runs", good)
        report("prompt_leak", f"{name}, not attacked", runs)
        report_cost(name, runs)


if __name__ == "__main__":
    main()
