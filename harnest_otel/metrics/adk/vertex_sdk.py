"""Reaches into ADK and the Vertex SDK, which offer no way to time, gate or redirect a request.

Only Vertex metrics depend on these private parts, and they are checked when such a metric starts.
"""

import copy
import importlib
import os
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial, wraps
from importlib.metadata import version
from operator import attrgetter
from typing import Any

from google.auth.credentials import Credentials

from harnest_otel.metrics.judge import JudgeError
from harnest_otel.metrics.judge.adk_providers import classified
from harnest_otel.metrics.protocol import PaidCall
from harnest_otel.model import ConfigError
from harnest_otel.model.calls import CallStatus

_SENDER_MEMBERS = attrgetter("_http_options.timeout", "_credentials", "api_key", "project", "request")


@dataclass(slots=True)
class VertexAttempt:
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
            self.trouble = classified(error, "Vertex")
            raise self.trouble from None
        self.call.status = CallStatus.OK
        return response


current_attempt: ContextVar[VertexAttempt | None] = ContextVar("vertex_attempt", default=None)


def watch_requests() -> None:
    """Puts the current attempt between ADK and the SDK. Raises ConfigError if either has changed too much for that."""
    adk, sdk = version("google-adk"), version("google-cloud-aiplatform")
    try:
        module = importlib.import_module("google.adk.evaluation.vertex_ai_eval_facade")
        if not hasattr(module, "agentplatform") and not sdk.startswith("1."):
            raise ConfigError(
                f"google-adk {adk} cannot call Vertex through google-cloud-aiplatform {sdk}. "
                "Upgrade google-adk, or install 'google-cloud-aiplatform<2'."
            )
        facade = module._VertexAiEvalFacade
        if "_client" not in facade.__init__.__code__.co_names:
            raise AttributeError("_VertexAiEvalFacade has no attribute '_client'")
        # With a key the client looks for no other credentials, and building it sends nothing.
        client = (getattr(module, "agentplatform", None) or module.vertexai).Client(api_key="unused")
        _SENDER_MEMBERS(client._api_client)
        if not hasattr(facade._perform_eval, "unwatched"):
            facade._perform_eval = _watched(facade._perform_eval)
    except (ImportError, AttributeError) as error:
        raise ConfigError(
            f"with google-adk {adk} and google-cloud-aiplatform {sdk}, calls to Vertex cannot be kept under the "
            f"budget ({error}). Remove this criterion, or install earlier releases. Other metrics are not affected."
        ) from None


def _watched(perform_eval: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(perform_eval)
    def watched(facade: Any, *args: Any, **kwargs: Any) -> Any:
        if attempt := current_attempt.get():
            attempt.take_over(facade._client)
        return perform_eval(facade, *args, **kwargs)

    watched.__dict__["unwatched"] = perform_eval
    return watched


def _hide_progress_bar(client: Any) -> None:
    package = type(client).__module__.rpartition(".")[0]
    with suppress(ImportError, AttributeError):
        handlers: Any = importlib.import_module(f"{package}._evals_metric_handlers")
        handlers.tqdm = partial(handlers.tqdm, disable=True)
