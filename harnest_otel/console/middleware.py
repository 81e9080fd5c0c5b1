"""Checks every request to the console, sets the security headers, and applies the path prefix."""

import asyncio
from urllib.parse import quote, urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from harnest_otel.console.paths import API, ASSETS, POLICY, SIGN_IN, SIGN_OUT, ExternalUrl
from harnest_otel.console.site import Site
from harnest_otel.model import Unavailable
from harnest_otel.store.coordination import sessions

CLOSED = (
    "The console and API are closed, because the service listens beyond loopback and has no token. Set "
    "HARNEST_OTEL_CONSOLE_TOKEN, or pass --open-console if something else guards this port."
)
_UNKNOWN_HOST = "The console does not know this host name. Add it to --allowed-hosts or HARNEST_OTEL_ALLOWED_HOSTS."
_CROSS_SITE = "A page on another site may not change anything here."
_NO_STORE = "The store is unavailable, so your session cannot be checked. Try again shortly."
_NO_TOKEN = "Send the value of HARNEST_OTEL_CONSOLE_TOKEN in the header `Authorization: Bearer`."

_LARGEST_BODY = 64 * 2**10

_HEADERS = {
    "content-security-policy": POLICY,
    "x-content-type-options": "nosniff",
    # Under `no-referrer`, browsers send our own forms with `Origin: null`.
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


class ConsoleMiddleware:
    """The console as an ASGI app. Its routes are imported only when the first request gets through."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._loading = asyncio.Lock()
        self._app: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        external = self._site.access.external_url
        scope = {**scope, "path": external.route(scope["path"])}

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                if "location" in headers:
                    headers["location"] = external.link(headers["location"])
                lasting = _is_asset(scope) and message["status"] < 400
                headers["cache-control"] = "max-age=86400" if lasting else "no-store"
            await send(message)

        app = await self._refusal(Request(scope)) or self._app or await self._load()
        await app(scope, receive, send_with_headers)

    async def _refusal(self, request: Request) -> Response | None:
        access, path = self._site.access, request.scope["path"]
        if access.closed:
            status, reason = 403, CLOSED
        elif not access.knows_host(request):
            status, reason = 400, _UNKNOWN_HOST
        elif request.method not in ("GET", "HEAD") and access.is_cross_site(request):
            status, reason = 403, _CROSS_SITE
        elif "transfer-encoding" in request.headers:
            status, reason = 411, "A request with a body must state its Content-Length."
        elif int(request.headers.get("content-length", 0)) > _LARGEST_BODY:
            status, reason = 413, f"A request's body may have {_LARGEST_BODY} bytes at most."
        elif _is_asset(request.scope):
            return None
        else:
            try:
                request.scope["admitted"] = await self._admits(request)
                return (
                    None
                    if request.scope["admitted"] or path == SIGN_IN
                    else _ask_for_token(request, access.external_url)
                )
            except Unavailable:
                status, reason = 503, _NO_STORE
        if path.startswith(API):
            return JSONResponse({"detail": reason}, status)
        return PlainTextResponse(f"{reason}\n", status)

    async def _admits(self, request: Request) -> bool:
        if not self._site.access.needs_session(request):
            return True
        session_id = self._site.access.session_id(request)
        return session_id is not None and not await asyncio.to_thread(self._has_ended, session_id)

    def _has_ended(self, session_id: str) -> bool:
        with self._site.database.read() as transaction:
            return sessions.has_ended(transaction, session_id)

    async def _load(self) -> ASGIApp:
        async with self._loading:
            # The import runs in a thread, since the same event loop is receiving spans.
            self._app = self._app or await asyncio.to_thread(_build, self._site)
            return self._app


def _is_asset(scope: Scope) -> bool:
    return bool(scope["path"].startswith(f"{ASSETS}/"))


def _ask_for_token(request: Request, external: ExternalUrl) -> Response:
    path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
    if path.startswith(API):
        return JSONResponse({"detail": _NO_TOKEN}, 401, {"www-authenticate": "Bearer"})
    onward = {"to": f"{quote(path)}?{query}".removesuffix("?") if request.method == "GET" else "/"}
    if request.method == "POST" and path != SIGN_OUT:
        onward = {"to": external.page_of_form(path, request.headers.get("referer", "")), "unsaved": "true"}
    return RedirectResponse(f"{SIGN_IN}?{urlencode(onward)}", 303)


def _build(site: Site) -> ASGIApp:
    from harnest_otel.console.app import build_app

    return build_app(site)
