"""Turns among other traffic, and turns that never finish."""

from typing import Any

from .adk import adk_legacy
from .spans import Writer
from .turns import Turn

_OTHER_TRACES = 8
_SCOPE = "opentelemetry.instrumentation"


def among_ordinary(writer: Writer, turn: Turn) -> None:
    """Nine HTTP or database spans for each agent span: eight in the turn's trace, and eight traces of eight."""
    server_id = _web_request(writer)
    adk_legacy(writer, turn, parent=server_id)
    for _ in range(_OTHER_TRACES):
        writer.begin_trace()
        _web_request(writer)


def unfinished(writer: Writer, turn: Turn) -> None:
    """Only a tool's span has come, so the trace stays open, waiting for its parents."""
    use = turn.steps[0].tools[0]
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": use.name, "gen_ai.tool.call.id": use.id}
    writer.span("gcp.vertex.agent", f"execute_tool {use.name}", writer.span_id(), (700, 790), attributes)


def _web_request(writer: Writer) -> bytes:
    server_id = writer.span_id()
    for index in range(5):
        writer.span(f"{_SCOPE}.psycopg", "SELECT orders", server_id, (index * 10, index * 10 + 8), _query(writer))
    for index in range(2):
        writer.span(f"{_SCOPE}.httpx", "GET", server_id, (60 + index * 20, 75 + index * 20), _http(writer))
    served = _http(writer) | {"http.route": "/orders/{id}", "user_agent.original": "Mozilla/5.0 (X11; Linux x86_64)"}
    writer.span(f"{_SCOPE}.fastapi", "GET /orders/{id}", b"", (0, 3000), served, server_id)
    return server_id


def _query(writer: Writer) -> dict[str, Any]:
    return {
        "db.system.name": "postgresql",
        "db.namespace": "shop",
        "db.query.text": "SELECT id, status, total, created_at FROM orders WHERE customer_id = %s ORDER BY id LIMIT 20",
        "db.response.returned_rows": writer.rng.randrange(20),
        "server.address": "db.example.com",
        "server.port": 5432,
    }


def _http(writer: Writer) -> dict[str, Any]:
    return {
        "http.request.method": "GET",
        "url.full": f"https://shop.example.com/orders/{writer.text_id()}",
        "http.response.status_code": 200,
        "network.protocol.version": "1.1",
        "server.address": "shop.example.com",
        "server.port": 443,
    }
