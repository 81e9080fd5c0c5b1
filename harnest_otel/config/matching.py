"""Whether an invocation meets a `match`."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from harnest_otel.config.schema import Match
from harnest_otel.model import Invocation


def matches(match: Match, invocation: Invocation) -> bool:
    return (
        match.failed in (None, invocation.failed)
        and _any(match.service, [invocation.service])
        and _any(match.environment, [invocation.environment])
        and _any(match.agent, [invocation.agent])
        and _any(match.model, (call.model for call in invocation.model_calls))
        and _any(match.tool, (call.name for call in invocation.tool_calls))
        and all(_any(globs, [invocation.attributes.get(key)]) for key, globs in match.attributes.items())
    )


def _any(globs: tuple[str, ...], values: Iterable[object]) -> bool:
    if not globs:
        return True
    texts = (str(value).lower() if isinstance(value, bool) else str(value) for value in values if value is not None)
    return any(fnmatchcase(text, glob) for text in texts for glob in globs)
