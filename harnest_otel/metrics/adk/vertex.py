"""ADK's Vertex evaluators: credentials checked at start-up, and each request gated, timed and classified."""

import asyncio
import copy
import importlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

import google.auth
from google.adk.evaluation import vertex_ai_eval_facade as facade
from google.adk.evaluation.evaluator import EvaluationResult
from google.auth.credentials import AnonymousCredentials, Credentials
from google.auth.exceptions import DefaultCredentialsError

from harnest_otel.config import Judge
from harnest_otel.metrics.adk.native import classified
from harnest_otel.metrics.judge import JudgeError, paid, unparseable
from harnest_otel.metrics.protocol import PaidCall
from harnest_otel.model import ConfigError

MODEL = "vertex-evaluation"

_ALTERNATIVES = (
    "With only a judge model, safety can be measured by toxicity, harmful_advice, bias and prompt_injection, "
    "or by `preset: safety`."
)


class Vertex:
    """Raises ConfigError when the service cannot be used."""

    def __init__(self, settings: Judge, *, reads_storage: bool) -> None:
        _check_versions()
        self._settings = settings
        self._credentials, self._project = _find_credentials(reads_storage)

    async def evaluate(self, blocking: Callable[[], Any]) -> EvaluationResult:
        async def send(call: PaidCall) -> EvaluationResult:
            attempt = _Attempt(call, self._credentials, self._project, self._settings.timeout_seconds)
            context = copy_context()
            context.run(_attempt.set, attempt)
            # A thread of its own: in a shared pool, time spent queueing would count against the timeout.
            pool = ThreadPoolExecutor(1, "vertex")
            try:
                result: EvaluationResult = await asyncio.wrap_future(pool.submit(context.run, blocking))
            except ValueError as error:
                if error.__cause__ is None or not isinstance(error.__cause__, Exception):
                    raise
                raise classified(error.__cause__, "Cloud Storage, which holds the metric's prompt,", call) from None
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
class _Attempt:
    call: PaidCall
    credentials: Credentials
    project: str
    timeout_seconds: float
    trouble: JudgeError | None = None
    over: bool = False
    """A thread outlives its timeout, and must then send nothing: it has left the gate."""

    def take_over(self, client: Any) -> None:
        """ADK builds the SDK's client itself and passes it no options."""
        sender = client._api_client
        sender._http_options.timeout = int(self.timeout_seconds * 1000) + 1000
        if base_url := os.environ.get("GOOGLE_VERTEX_BASE_URL"):
            sender._http_options.base_url = base_url
        if not sender.api_key:
            sender._credentials = self.credentials
        # The SDK builds Storage and BigQuery clients from this one, and they fail with only an API key.
        client._api_client = front = copy.copy(sender)
        front.project, front._credentials = self.project, self.credentials
        front.request = partial(self._request, sender)
        _hide_progress_bar(client)

    def _request(self, sender: Any, *args: Any, **kwargs: Any) -> Any:
        if self.over:
            raise TimeoutError
        try:
            response = sender.request(*args, **kwargs)
        except Exception as error:  # noqa: BLE001
            # The SDK retries its own errors unseen by the gate, and passes on only their text.
            self.trouble = classified(error, "Vertex", self.call)
            raise self.trouble from None
        self.call.status = "ok"
        return response


_attempt: ContextVar[_Attempt | None] = ContextVar("vertex_attempt", default=None)
_perform_eval = facade._VertexAiEvalFacade._perform_eval


def _perform_watched_eval(self: Any, dataset: Any, metrics: Any) -> Any:
    if attempt := _attempt.get():
        attempt.take_over(self._client)
    return _perform_eval(self, dataset, metrics)


facade._VertexAiEvalFacade._perform_eval = _perform_watched_eval  # type: ignore[method-assign]


def _hide_progress_bar(client: Any) -> None:
    package = type(client).__module__.rpartition(".")[0]
    handlers: Any = importlib.import_module(f"{package}._evals_metric_handlers")
    handlers.tqdm = partial(handlers.tqdm, disable=True)


def _check_versions() -> None:
    sdk = version("google-cloud-aiplatform")
    if not hasattr(facade, "agentplatform") and not sdk.startswith("1."):
        raise ConfigError(
            f"google-adk {version('google-adk')} cannot call Vertex through google-cloud-aiplatform {sdk}. "
            "Upgrade google-adk, or install 'google-cloud-aiplatform<2'."
        )


def _find_credentials(reads_storage: bool) -> tuple[Credentials, str]:
    """In ADK's order: an API key, else a project and a location with Application Default Credentials."""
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
