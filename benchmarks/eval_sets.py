"""The CPU time that loading an eval set at the size limit takes, beside ADK's own loader."""

import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from google.adk.evaluation.local_eval_sets_manager import load_eval_set_from_file

from harnest_otel.metrics.goldens import Goldens
from harnest_otel.metrics.goldens.eval_sets import MAX_MIB

ANSWER = "It is on the shelf by the window. " * 5


def present_format(number: int) -> dict[str, Any]:
    turn = {
        "user_content": {"parts": [{"text": f"Where is book {number}?"}]},
        "final_response": {"parts": [{"text": ANSWER}]},
        "intermediate_data": {"tool_uses": [{"name": "find", "args": {"n": number, "floor": 2}}]},
    }
    return {"eval_id": f"c{number}", "session_input": {"app_name": "library", "user_id": "u"}, "conversation": [turn]}


def list_format(number: int) -> dict[str, Any]:
    calls = [{"tool_name": "find", "tool_input": {"n": number, "floor": 2}}]
    turn = {"query": f"Where is book {number}?", "reference": ANSWER, "expected_tool_use": calls}
    return {"name": f"c{number}", "data": [turn]}


def cpu_seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "large.evalset.json")
        for make in (present_format, list_format):
            cases = [make(number) for number in range(MAX_MIB * 2**20 // (len(json.dumps(make(99_999))) + 3))]
            file.write_text(json.dumps(cases if make is list_format else {"eval_set_id": "a", "eval_cases": cases}))
            count = len(cases)
            del cases
            adk, ours = cpu_seconds(load_eval_set_from_file, str(file), "a"), cpu_seconds(Goldens, [file])
            print(f"{make.__name__}, {count:,} cases: ADK {adk:.1f} s, ours {ours:.1f} s, ratio {ours / adk:.2f}")


if __name__ == "__main__":
    main()
