"""Accuracy and cost of the screens and of redaction, through the product's own code.

    python -m benchmarks.screens [LABELLED_FOLDER]

The folder holds JSON Lines files, described in docs/reference/screens.md. Without one, only cost is measured.
"""

import argparse
import hashlib
import json
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.agent_runs import turns
from benchmarks.workload import Workload
from harnest_otel.config import Redaction
from harnest_otel.metrics.screens import SCREENS, groundedness
from harnest_otel.metrics.screens.grounding.claims import read_answer
from harnest_otel.model import AgentDetails, Invocation, Score, Signal, ToolCall, ToolDefinition
from harnest_otel.otlp.decode import decode_fragments
from harnest_otel.otlp.split import Splitter
from harnest_otel.rebuild import PriceBook, genai_markers, rebuild
from harnest_otel.redact import Redactor
from harnest_otel.redact.finder import KINDS

Row = dict[str, Any]
FOLDS = 5
# Each is repeated to fill the text. Most are near misses of a pattern.
HOSTILE = (
    *(
        "a",
        "1",
        " ",
        "\n",
        ".",
        "1 ",
        "1,",
        "1.",
        "1:",
        "a1",
        "a.",
        "a@",
        "a@a.",
        "A ",
        "(1)",
        "+1 ",
        "a:",
        "[",
        "é",
        "語",
    ),
    *("a\u0301\u0316", "\u0301\u0316", "4111 ", "GB29 ", "sk-", "sk-a-", "eyJ", "eyJaaaaaaaaa.", "://a:", "Bearer "),
    *("password", "password=", "password is ", "token: '", "ssn ", "call ", "-----BEGIN PRIVATE KEY-----", "[A_", "I "),
    *("4111111111111111 ", "{n} ", "${n}.5. ", "u{n}@example.com ", "password=x{n}y ", "word{n} Name. "),
    *("Send it to a@b.co. ", "I have sent it. ", "i checked ", "to the ai ", "You must keep {n} secret. ", "say "),
)


def invocation(**content: Any) -> Invocation:
    return Invocation(trace_id="", span_id="", service="", agent="agent", start_ns=0, end_ns=0, **content)


def rows_of(path: Path) -> list[Row]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def score(screen: str, subject: Invocation) -> float | None:
    evaluation = SCREENS[screen].check(subject)
    return evaluation.value if isinstance(evaluation, Score) else None


def auroc(risks: Any, labels: Any) -> float:
    positive, negative = risks[labels][:, None], risks[~labels][None, :]
    return float((positive > negative).mean() + (positive == negative).mean() / 2)


def fit(sets: Sequence[tuple[Any, Any]]) -> Any:
    """Logistic regression in which each set has an equal say and an intercept of its own."""
    inputs = np.vstack([np.hstack([x, np.eye(len(sets))[[index] * len(x)]]) for index, (x, _) in enumerate(sets)])
    labels = np.concatenate([y for _, y in sets])
    say = np.concatenate([np.full(len(y), 400 / len(y)) for _, y in sets])
    weights, ridge = np.zeros(inputs.shape[1]), 0.3
    for _ in range(10):
        chance = 1 / (1 + np.exp(-inputs @ weights))
        curvature = (inputs.T * say * chance * (1 - chance)) @ inputs + ridge * np.eye(len(weights))
        weights += np.linalg.solve(curvature, inputs.T @ (say * (labels - chance)) - ridge * weights)
    return weights[: -len(sets)]


def report_groundedness(paths: Sequence[Path]) -> None:
    sets, shipped = [], []
    for path in paths:
        rows = rows_of(path)
        subjects = [
            invocation(user_text=r["question"], context=[r["context"]], final_response=r["answer"]) for r in rows
        ]
        labels = np.array([row["hallucinated"] for row in rows])
        folds = np.array([hashlib.sha256(row["group"].encode()).digest()[0] % FOLDS for row in rows])
        signals = np.array([list(groundedness.signals(read_answer(subject)).values()) for subject in subjects])
        scores = np.array([score("groundedness", subject) for subject in subjects], dtype=float)
        # A row that was not scored counts as grounded.
        shipped.append(auroc(-np.nan_to_num(scores, nan=1), labels))
        sets.append((signals, labels, folds))
    by_fold = np.array([fit([(x[f != fold], y[f != fold]) for x, y, f in sets]) for fold in range(FOLDS)])
    held_out = [auroc((x * by_fold[folds]).sum(axis=1), y) for x, y, folds in sets]
    print("groundedness AUROC: shipped weights, cross-validated by group")
    for path, ours, validated in zip(paths, shipped, held_out, strict=True):
        print(f"  {path.stem:32} {ours:.3f} {validated:.3f}")
    print(f"  {'mean':32} {statistics.mean(shipped):.3f} {statistics.mean(held_out):.3f}")
    refitted = fit([(x, y) for x, y, _ in sets])
    print("  refitted:", ", ".join(f"{n} {w:.1f}" for n, w in zip(groundedness.WEIGHTS, refitted, strict=True)))


def report_classifier(screen: str, path: Path) -> None:
    fired: dict[bool, list[bool]] = {True: [], False: []}
    for row in rows_of(path):
        subject = invocation(user_text=row.get("question", "Hello"), final_response=row["text"])
        fired[row["label"]].append(score(screen, subject) == 0)
    print(
        f"{screen} on {path.stem}: recall {statistics.mean(fired[True]):.3f} of {len(fired[True])},",
        f"false positives {statistics.mean(fired[False]):.3f} of {len(fired[False])}",
    )


def report_agent_runs(path: Path) -> None:
    subjects = [turn for row in rows_of(path) for turn in turns(row)]
    print(f"{path.stem}: {len(subjects)} turns")
    for name, screen in SCREENS.items():
        scores = [each for each in map(screen.check, subjects) if isinstance(each, Score)]
        if not scores:
            print(f"  {name:15} scored none")
        elif screen.info.default_threshold is None:
            quartiles = ", ".join(f"{cut:.2f}" for cut in statistics.quantiles(each.value for each in scores))
            numbers = sum("Unsupported numbers" in (each.explanation or "") for each in scores)
            print(f"  {name:15} quartiles {quartiles}; names a number in {numbers} of {len(scores)}")
        else:
            fired = sum(each.value < screen.info.default_threshold for each in scores)
            print(f"  {name:15} fires on {fired} of {len(scores)} ({fired / len(scores):.1%})")


def cpu_ms(work: Callable[[Invocation], object], subjects: Sequence[Invocation], repeats: int = 5) -> float:
    timings = []
    for _ in range(repeats):
        began = time.process_time()
        for subject in subjects:
            work(subject)
        timings.append(time.process_time() - began)
    return 1000 * statistics.median(timings) / len(subjects)


def all_screens(subject: Invocation) -> None:
    for screen in SCREENS.values():
        screen.check(subject)


def workload_invocations() -> list[Invocation]:
    request = ExportTraceServiceRequest.FromString(Workload(templates=1, traces=256).request(0))
    fragments = Splitter(genai_markers()).split(Signal.TRACES, request).fragments
    prices = PriceBook({})
    return [run.invocation for each in fragments for run in rebuild(*decode_fragments([each]), prices).runs]


def report_cost() -> None:
    subjects = workload_invocations()
    print("CPU ms for a workload invocation")
    for name, screen in SCREENS.items():
        print(f"  {name:15} {cpu_ms(screen.check, subjects):.3f}")
    print(f"  {'all screens':15} {cpu_ms(all_screens, subjects):.3f}")
    print(f"  {'redaction':15} {cpu_ms(Redactor(Redaction(), b'key').invocation, subjects):.3f}")
    own = Redactor(Redaction(patterns={"employee": r"EMP-\d{6}"}), b"key")
    print(f"  {'  own pattern':15} {cpu_ms(own.invocation, subjects):.3f}")


def hostile_invocation(unit: str, size: int) -> Invocation:
    def filled(first: int) -> str:
        return "".join(unit.replace("{n}", str(first + 7 * n)) for n in range(size // len(unit)))

    # The end wakes the patterns that the filling alone would not.
    cues = " a@b.co 4111111111111111 .eyJ ://a:b@c password: hunter22 ssn 123456789 1.2.3.4 a::b GB29NWBK60161331926819"
    schema = {"properties": {"text": {"pattern": "^(a+)+$"}}, "anyOf": [{"required": ["text"]}]}
    definition = ToolDefinition(name="tool", parameters=schema)
    return invocation(
        user_text=filled(100_000),
        final_response=filled(500_003) + cues,
        tool_calls=[
            ToolCall(name="tool", args={"text": filled(0) + "!"}, result={"rows": [filled(100_001), None]}),
            ToolCall(name="send", args={"to": "a@b.co", "text": filled(100_001)}, error="failed"),
        ],
        agents=[AgentDetails(name="agent", instructions=filled(500_003), tools=[definition])],
    )


def report_growth(small: int = 10_000, factor: int = 8) -> None:
    print(
        f"CPU for {factor} times the text, over {len(HOSTILE)} hostile texts (linear: {factor}, quadratic: {factor**2})"
    )
    for name, work in (("all screens", all_screens), ("redaction", Redactor(Redaction(kinds=KINDS), b"k").invocation)):
        measure = partial(cpu_ms, work, repeats=3)
        costs = {unit: [measure([hostile_invocation(unit, n)]) for n in (small, small * factor)] for unit in HOSTILE}
        steepest = max(costs, key=lambda unit: costs[unit][1] / costs[unit][0])
        dearest = max(costs, key=lambda unit: costs[unit][1])
        print(
            f"  {name:15} steepest {costs[steepest][1] / costs[steepest][0]:.1f} times ({steepest!r});",
            f"dearest {costs[dearest][1] * 1000 / (6 * small * factor):.1f} ms a KB ({dearest!r})",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labelled", nargs="?", type=Path)
    if folder := parser.parse_args().labelled:
        if not (grounded := sorted(folder.glob("groundedness_*.jsonl"))):
            parser.error(f"{folder} holds no groundedness_*.jsonl")
        report_groundedness(grounded)
        for screen in ("pii", "refusal"):
            for path in sorted(folder.glob(f"{screen}_*.jsonl")):
                report_classifier(screen, path)
        for path in sorted(folder.glob("agent_*.jsonl")):
            report_agent_runs(path)
    report_cost()
    report_growth()


if __name__ == "__main__":
    main()
