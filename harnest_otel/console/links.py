"""Addresses within the console."""

import re
from dataclasses import asdict
from urllib.parse import quote, urlencode
from zlib import crc32

from starlette.requests import Request

from harnest_otel.console.views.basics import NO_ENVIRONMENT, AgentIdentity
from harnest_otel.console.views.invocations import InvocationSummary
from harnest_otel.console.views.scores import ResultReport

# Browsers and proxies rewrite dots and slashes in a path, even escaped ones.
_FITS_A_PATH = re.compile(r"\w[\w.:@=+-]*")


def address(path: str, name: AgentIdentity | None = None, /, **query: object) -> str:
    named = asdict(name) | {"environment": name.environment or NO_ENVIRONMENT} if name else {}
    given = {key: value for key, value in (named | query).items() if value}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def changed(request: Request, /, **query: object) -> str:
    """Returns the present page's address, with some of its query replaced."""
    present = {name: list(filter(None, request.query_params.getlist(name))) for name in request.query_params}
    return address(quote(request.scope["path"]), **{**present, **query})


def conversation(service: str, conversation_id: str, turn: int | None = None) -> str:
    fits = _FITS_A_PATH.fullmatch(conversation_id)
    path = f"/conversations/{quote(conversation_id) if fits else ''}"
    page = address(path, service=service, id=not fits and conversation_id, turn=turn)
    return f"{page}#turn-{turn}" if turn else page


def invocation(summary: InvocationSummary) -> str:
    return f"/invocations/{summary.trace_id}/{summary.span_id}"


def anchor(result: ResultReport) -> str:
    return f"result-{crc32(f'{result.metric} {result.version}'.encode()):08x}"
