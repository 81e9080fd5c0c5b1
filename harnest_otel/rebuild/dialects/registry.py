"""Chooses a dialect for each span, since one trace can mix several."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from harnest_otel.model import ConfigError, LogRecord, Span
from harnest_otel.model.brief_cache import briefly_cached
from harnest_otel.rebuild.dialects import (
    adk,
    any_agent,
    coding_agents,
    genai,
    genkit,
    harnest,
    haystack,
    langfuse,
    langsmith,
    logfire,
    mastra,
    mlflow,
    monocle,
    openai_agents,
    openinference,
    openinference_agents,
    openlit,
    openllmetry,
    pydantic_ai,
    spring_ai,
    strands,
    vercel,
    voice,
)
from harnest_otel.rebuild.step import Dialect, Step

ENTRY_POINT_GROUP = "harnest_otel.dialects"

# Most dialects also write some of the GenAI conventions' keys, so the conventions come after them.
_BUILT_IN: tuple[Dialect, ...] = (
    adk,
    vercel,
    openinference_agents,
    openinference,
    langsmith,
    logfire,
    openlit,
    openllmetry,
    strands,
    pydantic_ai,
    openai_agents,
    any_agent,
    mastra,
    spring_ai,
    voice,
    coding_agents,
    genai,
    langfuse,
    mlflow,
    genkit,
    monocle,
    harnest,
    haystack,
)
_ONLY_IN_SCOPES = {
    id(one): one.SCOPES for one in (logfire, openai_agents, openinference_agents, openlit, pydantic_ai, voice)
}
_ONLY_WITH_KEY = {id(one): one.KEY for one in (genkit, langfuse, langsmith, mastra, mlflow, monocle, openinference)}
_GENAI_PREFIXES = ("gen_ai.", "llm.", "mlflow.span", "langfuse.observation.", "openinference.", "traceloop.span.")
# Applications copy these onto every span of a request, database and HTTP ones included.
_CONTEXT_PREFIXES = ("gen_ai.conversation.", "gen_ai.task.", "gen_ai.agent.", "langfuse.observation.metadata")
_MOVED_CONTENT = b"\n\x08messages"
"""The key `messages` in protobuf, which is all that marks a record of content that AgentCore moved out of its span."""

logger = logging.getLogger(__name__)


@cache
def dialects() -> tuple[Dialect, ...]:
    """Plugins come first, so that one can take over spans that a built-in dialect misreads."""
    plugins = sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name)
    return (*map(_load, plugins), *_BUILT_IN)


def _load(point: EntryPoint) -> Dialect:
    try:
        dialect: Dialect = point.load()
        is_whole = callable(dialect.read) and all(type(marker) is bytes and marker for marker in dialect.markers)
    except Exception as error:
        raise ConfigError(f"The dialect plugin {point.name} could not be loaded: {error}") from error
    if not is_whole:
        raise ConfigError(f"The dialect plugin {point.name} needs a function `read`, and `markers`, a tuple of bytes.")
    return dialect


def genai_markers() -> tuple[bytes, ...]:
    """A span or log record with none of these in its bytes or its scope's name matters only as an ancestor."""
    markers = {marker for dialect in dialects() for marker in dialect.markers}
    markers.add(_MOVED_CONTENT)
    markers.update(prefix.encode() for prefix in _GENAI_PREFIXES)
    return tuple(sorted(one for one in markers if not any(other != one and other in one for other in markers)))


def read_step(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    attributes = span.attributes
    for key, read in _readers(span.scope):
        try:
            if (key is None or key in attributes) and (step := read(span, logs)):
                return step
        except Exception as error:  # noqa: BLE001 - a faulty plugin must not stop the other dialects
            logger.warning("A dialect could not read span %s: %s", span.span_id, type(error).__name__)
    return None


@briefly_cached(max_characters=100_000)
def _readers(scope: str) -> tuple[tuple[str | None, Callable[[Span, Sequence[LogRecord]], Step | None]], ...]:
    """The dialects that a span of this scope may be in, each with the key that it needs. Asking them all is slow."""
    in_scope = (one for one in dialects() if scope.startswith(_ONLY_IN_SCOPES.get(id(one), "")))
    return tuple((_ONLY_WITH_KEY.get(id(one)), one.read) for one in in_scope)


def looks_like_genai(span: Span) -> bool:
    return any(key.startswith(_GENAI_PREFIXES) and not key.startswith(_CONTEXT_PREFIXES) for key in span.attributes)
