"""Addresses within the console."""

from dataclasses import asdict
from urllib.parse import urlencode
from zlib import crc32

from starlette.requests import Request

from harnest_otel.console.views.basics import AgentIdentity
from harnest_otel.console.views.invocations import InvocationSummary
from harnest_otel.console.views.scores import ResultReport


def address(path: str, name: AgentIdentity | None = None, /, **query: object) -> str:
    given = {key: value for key, value in ((asdict(name) if name else {}) | query).items() if value}
    return f"{path}?{urlencode(given)}" if given else path


def changed(request: Request, /, **query: object) -> str:
    """Returns the present page's address, with some of its query replaced."""
    return address(request.scope["path"], **{**request.query_params, **query})


def invocation(summary: InvocationSummary) -> str:
    return f"/invocations/{summary.trace_id}/{summary.span_id}"


def anchor(result: ResultReport) -> str:
    return f"result-{crc32(f'{result.metric} {result.version}'.encode()):08x}"
