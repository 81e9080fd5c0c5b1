"""The SDKs of observability vendors, each set up around a hand-written loop as its own guide says."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import MAIN, SCRIPT, URL
from opentelemetry import trace

Function = Callable[..., Any]


@contextmanager
def _request_span(session: str) -> Iterator[None]:
    with trace.get_tracer("app").start_as_current_span("POST " + SCRIPT["route"], attributes={"session.id": session}):
        yield


@dataclass
class Vendor:
    agent: Callable[[Function], Function] = lambda function: function
    tool: Callable[[Function], Function] = lambda function: function
    session: Callable[[str], AbstractContextManager[Any]] = _request_span
    """Is entered around each turn."""
    create: Function | None = None
    """Takes the place of the OpenAI client's `chat.completions.create`."""
    flush: Callable[[], None] = lambda: None


def langfuse() -> Vendor:
    import langfuse.openai

    _connect_langfuse()
    return Vendor(
        langfuse.observe(name=MAIN["name"], as_type="agent"),
        langfuse.observe(as_type="tool"),
        lambda session: langfuse.propagate_attributes(session_id=session),
    )


def langfuse_callbacks() -> Any:
    from langfuse.langchain import CallbackHandler

    _connect_langfuse()
    return CallbackHandler()


def mlflow() -> Vendor:
    del os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"]  # Or it exports metrics too.
    os.environ.update(OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=URL + "/v1/traces", MLFLOW_TRACKING_URI=URL + "/unused")
    import mlflow

    def flush() -> None:
        mlflow.tracing.provider.provider.get().force_flush()

    mlflow.openai.autolog()
    return Vendor(
        mlflow.trace(name=MAIN["name"], span_type="AGENT"),
        mlflow.trace(span_type="TOOL"),
        lambda session: mlflow.context(session_id=session),
        flush=flush,
    )


def traceloop() -> Vendor:
    from traceloop.sdk import Instruments, Traceloop, decorators

    Traceloop.init(exporter=_discarding_exporter(), telemetry_enabled=False, instruments={Instruments.OPENAI})

    @contextmanager
    def session(session_id: str) -> Iterator[None]:
        Traceloop.set_association_properties({"session_id": session_id})
        yield

    return Vendor(decorators.agent(name=MAIN["name"]), decorators.tool(), session)


def openlit() -> Vendor:
    import openlit

    Path("prices.json").write_text("{}")  # Or it downloads them.
    quiet = ["urllib", "urllib3", "requests", "httpx"]
    openlit.init(otlp_endpoint=URL, disable_metrics=True, pricing_json="prices.json", disabled_instrumentors=quiet)
    return Vendor()


def litellm() -> Vendor:
    import litellm

    litellm.telemetry, litellm.callbacks = False, ["otel"]
    return Vendor(create=lambda **request: litellm.completion(**request, max_retries=0))


def _connect_langfuse() -> None:
    from langfuse import Langfuse

    Langfuse(public_key="fake", secret_key="fake", base_url=URL, span_exporter=_discarding_exporter())


def _discarding_exporter() -> Any:
    """Takes the place of the vendor's backend. The application's own provider already exports to the lab."""
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    return InMemorySpanExporter()
