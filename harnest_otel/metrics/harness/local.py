"""Metrics that need no judge. Any whose time is not linear runs in a child process."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import yaml
from harness_evals.core.eval_case import EvalCase
from harness_evals.core.metric import BaseMetric
from harness_evals.core.types import ToolCall as HarnessCall

from harnest_otel.metrics.child.pool import ChildPool
from harnest_otel.metrics.harness.cases import Converter
from harnest_otel.metrics.harness.expected import flaw_in
from harnest_otel.metrics.harness.measuring import measure
from harnest_otel.model import Case, Evaluation, Need, Reason, Score, Skip

MAX_CHARS = 1_000_000
TIMEOUT_SECONDS = 10.0

# BLEU and ROUGE split at spaces, so they would score nearly equal sentences in these scripts as unrelated.
_UNSPACED_SCRIPTS = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff]")


@dataclass(slots=True, frozen=True)
class _Comparison:
    converter: Converter
    metric: BaseMetric

    def load(self) -> tuple[Callable[[EvalCase], Evaluation], None]:
        runner = asyncio.Runner()
        return lambda case: runner.run(self.score(case)), None

    async def score(self, case: EvalCase) -> Evaluation:
        name, kind, fixed = self.converter.name, self.converter.kind, self.converter.fixed
        if Need.GOLDEN_RESPONSE in kind.needs and (flaw := flaw_in(str(case.expected), kind)):
            return Skip(Reason.NO_GOLDEN, f"The golden response is {flaw}.")
        if len(fixed.responses) > 1:
            return self._share_found(case, fixed.responses)
        if name in ("bleu", "rouge"):
            spaced = partial(_UNSPACED_SCRIPTS.sub, r" \g<0> ")
            case = replace(case, output=spaced(str(case.output)), expected=spaced(str(case.expected)))
        if name == "tool_argument_match" and any(map(_unstated, case.expected_tool_calls or ())):
            return Skip(Reason.NO_GOLDEN, "The expected tool calls state no arguments.")
        try:
            return await measure(name, self.metric, case)
        except yaml.YAMLError:
            return Score(0.0, "The answer is not valid JSON or YAML.")

    def _share_found(self, case: EvalCase, wanted: tuple[str, ...]) -> Score:
        scores = {text: self.metric.measure(replace(case, expected=text)) for text in wanted}
        missing = [repr(text) for text, score in scores.items() if not (score and score.value)]
        explanation = f"The answer lacks {', '.join(missing)}." if missing else f"The answer has all {len(scores)}."
        return Score((len(scores) - len(missing)) / len(scores), explanation)


def _unstated(call: HarnessCall) -> bool:
    return call.input is None


class LocalMetric:
    def __init__(self, converter: Converter, metric: BaseMetric) -> None:
        self._converter = converter
        comparison = _Comparison(converter, metric)
        self._score = (
            comparison.score if converter.kind.inline else ChildPool(comparison.load, TIMEOUT_SECONDS).evaluate
        )

    async def evaluate(self, case: Case) -> Evaluation:
        converted = self._converter.convert(case)
        if isinstance(converted, Skip):
            return converted
        kind = self._converter.kind
        answer, golden = len(converted.output), len(converted.expected or "")
        too_long = max(answer, golden) > MAX_CHARS or (kind.max_pairs and answer * golden > kind.max_pairs)
        if Need.RESPONSE in kind.needs and too_long:
            return Skip(Reason.TOO_LONG, f"The answer has {answer:,} characters and the golden {golden:,}.")
        return await self._score(converted)
