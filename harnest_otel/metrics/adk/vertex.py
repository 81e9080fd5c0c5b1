"""ADK's Vertex evaluators: credentials checked at start-up, and each request gated, timed and classified."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import google.auth
from google.adk.evaluation.evaluator import EvaluationResult
from google.auth.credentials import AnonymousCredentials, Credentials
from google.auth.exceptions import DefaultCredentialsError

from harnest_otel.config import Judge
from harnest_otel.metrics.adk.vertex_sdk import VertexAttempt, current_attempt, watch_requests
from harnest_otel.metrics.judge import JudgeError, paid, unparseable
from harnest_otel.metrics.judge.adk_providers import classified
from harnest_otel.metrics.judge.base import PROBE
from harnest_otel.metrics.judge.rehearsal import current_rehearsal
from harnest_otel.metrics.protocol import Metric, PaidCall
from harnest_otel.model import Case, ConfigError, Invocation, ModelCall, Reason, Skip

MODEL = "vertex-evaluation"

_ALTERNATIVES = (
    "With only a judge model, safety can be measured by toxicity, harmful_advice, bias and prompt_injection, "
    "or by `preset: safety`."
)


class Vertex:
    def __init__(self, settings: Judge, *, reads_storage: bool) -> None:
        self._settings, self._reads_storage = settings, reads_storage

    @cached_property
    def account(self) -> tuple[Credentials, str]:
        """The credentials and the project. Raises ConfigError when the service cannot be used."""
        watch_requests()
        return _find_credentials(self._reads_storage)

    async def evaluate(self, blocking: Callable[[], Any]) -> EvaluationResult:
        if rehearsal := current_rehearsal():
            rehearsal.calls.append(ModelCall(model=MODEL))
            raise JudgeError(Skip(Reason.NOT_APPLICABLE))
        credentials, project = self.account

        async def send(call: PaidCall) -> EvaluationResult:
            attempt = VertexAttempt(call, credentials, project, self._settings.timeout_seconds)
            context = copy_context()
            context.run(current_attempt.set, attempt)
            # A thread of its own: in a shared pool, time spent queueing would count against the timeout.
            pool = ThreadPoolExecutor(1, "vertex")
            try:
                result: EvaluationResult = await asyncio.wrap_future(pool.submit(context.run, blocking))
            except ValueError as error:
                if error.__cause__ is None or not isinstance(error.__cause__, Exception):
                    raise
                raise classified(error.__cause__, "Cloud Storage, which holds the metric's prompt,") from None
            finally:
                attempt.over = True
                pool.shutdown(wait=False)
            if attempt.trouble:
                raise attempt.trouble
            if result.overall_score is None:
                raise unparseable("Vertex returned no score.")
            return result

        return await paid(PaidCall(model=MODEL, max_input_tokens=0, max_output_tokens=0), self._settings, send)


@dataclass(slots=True)
class VertexService:
    """Vertex takes no free prompt, so it is probed with the metric itself."""

    vertex: Vertex
    metric: Metric
    model: str = MODEL
    provider: str | None = None

    def connect(self) -> None:
        _ = self.vertex.account

    async def probe(self) -> None:
        turn = Invocation(trace_id="", span_id="probe", service="", agent="probe", start_ns=0, end_ns=0)
        await self.metric.evaluate(Case(replace(turn, user_text=PROBE, final_response="OK")))


def _find_credentials(reads_storage: bool) -> tuple[Credentials, str]:
    """The order is ADK's: an API key, else a project and a location with Application Default Credentials."""
    key, project = os.environ.get("GOOGLE_API_KEY"), os.environ.get("GOOGLE_CLOUD_PROJECT")
    if not key and not (project and os.environ.get("GOOGLE_CLOUD_LOCATION")):
        raise ConfigError(
            "this metric runs on Vertex. Set GOOGLE_API_KEY, or both GOOGLE_CLOUD_PROJECT and GOOGLE_CLOUD_LOCATION "
            f"with Application Default Credentials. {_ALTERNATIVES}"
        )
    credentials: Credentials = AnonymousCredentials()  # type: ignore[no-untyped-call]
    found = None
    try:
        # The search ends at the cloud's metadata server, so it is made only when the key is not enough.
        if reads_storage or not key:
            credentials, found = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])
    except DefaultCredentialsError:
        if not key:
            raise ConfigError(
                "this metric runs on Vertex, and no Application Default Credentials were found. "
                f"Set GOOGLE_APPLICATION_CREDENTIALS or GOOGLE_API_KEY. {_ALTERNATIVES}"
            ) from None
    return credentials, project or found or "none"
