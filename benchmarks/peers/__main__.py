"""Measures harnest-otel beside MLflow and agentevals, and prints each figure against its target."""

import argparse
import logging
import os
import signal
import sys
import time
from pathlib import Path

from rich.console import Console

from . import chart, conversations, cpu, growth, judge_tokens, late_turns, latency, ordinary, overload, starting, stored
from .environments import ROOT
from .figures import Report

SECTIONS = {
    "conversations": conversations.measure,
    "stored": stored.measure,
    "late-turns": late_turns.measure,
    "judge": judge_tokens.measure,
    "cpu": cpu.short_turns,
    "variants": cpu.variants,
    "ordinary": ordinary.measure,
    "latency": latency.measure,
    "overload": overload.measure,
    "start": starting.measure,
    "growth": growth.measure,
}
CHART = ROOT / "docs" / "images" / "cost.svg"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS, help="run just these sections")
    parser.add_argument("--quick", action="store_true", help="a quarter of the traffic, once, and no chart")
    parser.add_argument(
        "--conversations",
        nargs="+",
        type=Path,
        default=(),
        metavar="PATH",
        help="files of runs (JSON Lines with `id`, and OpenAI's `messages` and `tools`), or folders of OTLP requests "
        "(*.pb) with a trace for each turn. Without it, conversations are generated, and the chart is left as it is",
    )
    parser.add_argument("--baseline", type=Path, metavar="FOLDER", help="a checkout of another version to compare with")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that the servers are stopped.

    logging.disable(logging.WARNING)
    report = Report(options.quick, options.conversations, options.baseline)
    for name in options.only:
        print(f"{name} (load average {os.getloadavg()[0]:.1f})", file=sys.stderr)
        began = time.monotonic()
        SECTIONS[name](report)
        print(f"  took {time.monotonic() - began:.0f} s", file=sys.stderr)
    console = Console(width=None if sys.stdout.isatty() else 200)
    console.print(report.table())
    if report.bars and report.paths and not options.quick:
        CHART.write_text(chart.draw(report.bars))
        console.print(f"Wrote {CHART.relative_to(ROOT)}.")


if __name__ == "__main__":
    main()
