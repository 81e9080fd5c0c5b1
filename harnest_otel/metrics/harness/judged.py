"""Metrics that ask our judge or our embeddings client."""

import asyncio
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from harness_evals.core.metric import BaseMetric
from harness_evals.llm.base import BaseLLM
from harness_evals.llm.embedding import BaseEmbedding

from harnest_otel.metrics.harness.cases import Converter
from harnest_otel.metrics.harness.measuring import measure
from harnest_otel.metrics.harness.replies import Schema, parse, refuse_echo
from harnest_otel.metrics.harness.schemas import tightened
from harnest_otel.metrics.judge import EmbeddingsClient, JudgeError, JudgeModel
from harnest_otel.metrics.quoting import SYSTEM_PROMPT, unquoted
from harnest_otel.model import Case, Evaluation, Reason, Score, Skip, Verdict

MAX_PROMPT_CHARS = 1_000_000

# The key of a verdict's subject, the key of the judge's word, and our kind.
_VERDICT_SHAPES: tuple[tuple[str, str, Any], ...] = (
    ("claim", "verdict", "sentence"),
    ("statement", "attributed", "finding"),
    ("opinion", "is_biased", "sentence"),
    ("policy", "compliant", "rubric"),
    ("instruction", "followed", "rubric"),
)


class _Judge(BaseLLM):
    """It serves one evaluation, and keeps that evaluation's verdicts."""

    metric: BaseMetric

    def __init__(self, client: JudgeModel) -> None:
        self._client = client
        self.verdicts: list[Verdict] = []
        self.calls: set[asyncio.Task[str]] = set()

    async def generate(self, prompt: str, **kwargs: object) -> str:
        return await self._ask(prompt)

    async def generate_json(self, prompt: str, schema: Schema, **kwargs: object) -> dict[str, Any]:
        schema = tightened(schema, prompt, self.metric)
        prompt = (
            f"{prompt.rstrip()}\n\nReply with one JSON object alone, valid under this schema:\n{json.dumps(schema)}"
        )
        reply = parse(await self._ask(prompt, schema), schema)
        refuse_echo(reply, prompt)
        self.verdicts += _verdicts(reply)
        return reply

    async def _ask(self, prompt: str, schema: Schema | None = None) -> str:
        if len(prompt) > MAX_PROMPT_CHARS:
            raise JudgeError(Skip(Reason.TOO_LONG, f"The prompt would have over {MAX_PROMPT_CHARS:,} characters."))
        call = asyncio.create_task(self._client.complete(prompt, system=SYSTEM_PROMPT, schema=schema))
        self.calls.add(call)
        return await call


class _Embedder(BaseEmbedding):
    def __init__(self, client: EmbeddingsClient, *, quoted: bool) -> None:
        self._client = client
        self._quoted = quoted

    async def embed(self, texts: list[str]) -> list[list[float]]:
        return await self._client.embed([unquoted(text) if self._quoted else text for text in texts])


@dataclass(slots=True, frozen=True, kw_only=True)
class PaidMetric:
    converter: Converter
    construct: Callable[..., BaseMetric]
    judge: JudgeModel | None
    embedder: EmbeddingsClient | None

    def instance(self) -> tuple[BaseMetric, _Judge | None]:
        clients: dict[str, Any] = {}
        judge = None
        if self.embedder:
            clients["embedding"] = _Embedder(self.embedder, quoted=self.converter.judged)
        if self.judge:
            judge = clients["llm"] = _Judge(self.judge)
        metric = self.construct(**clients)
        if judge:
            judge.metric = metric
        return metric, judge

    async def evaluate(self, case: Case) -> Evaluation:
        converted = self.converter.convert(case)
        if isinstance(converted, Skip):
            return converted
        metric, judge = self.instance()
        try:
            evaluation = await measure(self.converter.name, metric, converted)
        finally:
            # When one of several parallel calls fails, Harness leaves the others running, and spending.
            for call in judge.calls if judge else ():
                call.cancel()
        if judge and isinstance(evaluation, Score):
            return replace(evaluation, verdicts=tuple(judge.verdicts))
        return evaluation


def _verdicts(reply: dict[str, Any]) -> Iterator[Verdict]:
    items = [item for value in reply.values() if isinstance(value, list) for item in value if isinstance(item, dict)]
    for item in items:
        for subject, word, kind in _VERDICT_SHAPES:
            if subject in item and word in item:
                yield Verdict(
                    kind=kind,
                    subject=item[subject],
                    passed=not item[word] if word == "is_biased" else item[word] in (True, "supported"),
                    label=item.get("verdict") or item.get("bias_type"),
                    rationale=item.get("reasoning") or item.get("explanation"),
                )
