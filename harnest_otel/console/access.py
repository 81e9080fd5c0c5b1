"""Who may use the console: known host names, same-site writes, and the token or a session made from it."""

import hmac
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from hashlib import sha256
from ipaddress import ip_address
from secrets import token_hex
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from harnest_otel.console.paths import ExternalUrl

COOKIE = "harnest_session"
SESSION_SECONDS = 7 * 86400


@dataclass(slots=True, frozen=True, kw_only=True)
class Access:
    host: str = "127.0.0.1"
    """The address that the service listens on."""
    allowed_hosts: tuple[str, ...] = ()
    tokens: Callable[[], Sequence[str]] = tuple
    """Gives the tokens that are valid now."""
    open_to_all: bool = False
    external_url: ExternalUrl = field(default_factory=ExternalUrl)

    @property
    def closed(self) -> bool:
        return not (self.tokens() or self.open_to_all or _is_loopback(self.host.lower()))

    def knows_host(self, request: HTTPConnection) -> bool:
        """A page on another site can point its own name at our address, but cannot send our name."""
        name = host_name(request.headers.get("host", ""))
        reached_at = (request.scope.get("server") or ("",))[0].removeprefix("::ffff:")
        return bool(name) and (
            _is_loopback(name)
            or name in (self.host.lower(), reached_at, host_name(self.external_url.origin))
            or any(fnmatchcase(name, host_name(allowed)) for allowed in self.allowed_hosts)
        )

    def is_cross_site(self, request: HTTPConnection) -> bool:
        """Browsers send one of these headers with every write. A client that sends neither is not a browser."""
        if site := request.headers.get("sec-fetch-site"):
            return site not in ("same-origin", "none")
        origin = request.headers.get("origin")
        # A proxy may replace the Host header with our own address.
        if origin is None or (origin and origin.lower() == self.external_url.origin):
            return False
        return origin.partition("://")[2].lower() != request.headers.get("host", "").lower()

    def needs_session(self, request: HTTPConnection) -> bool:
        """It does not if the console has no token, or the request brings one."""
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        # Headers are decoded as Latin-1, so this gives back the bytes that were sent.
        brings_token = scheme.lower() == "bearer" and self.is_token(given.strip().encode("latin-1"))
        return bool(self.tokens()) and not brings_token

    def session_id(self, request: HTTPConnection) -> str | None:
        """Returns None unless the cookie is ours and in date. Only the store knows whether its holder signed out."""
        cookie = request.cookies.get(COOKIE, "")
        session_id = cookie.partition(".")[0]
        signed = any(_same(cookie.encode(), _cookie(token, session_id).encode()) for token in self.tokens())
        return session_id if signed and int(session_id.partition("-")[0]) > time.time() else None

    def is_token(self, given: bytes) -> bool:
        return any(_same(given, token.encode()) for token in self.tokens())

    def new_session(self) -> str:
        """The first token signs the cookie, so every replica accepts it until that token is withdrawn."""
        return _cookie(self.tokens()[0], f"{int(time.time()) + SESSION_SECONDS}-{token_hex(16)}")


def _cookie(token: str, session_id: str) -> str:
    return f"{session_id}.{hmac.new(token.encode(), f'session {session_id}'.encode(), sha256).hexdigest()}"


def host_name(address: str) -> str:
    """Returns the name in a Host header, a URL or a bare address, or nothing when there is none."""
    if address.count(":") > 1 and not set(address) & {"[", "/"}:
        return address.lower()
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
    except ValueError:
        return ""
    return "" if "@" in url.netloc else (url.hostname or "").removesuffix(".")


def _is_loopback(name: str) -> bool:
    try:
        return ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


def _same(given: bytes, known: bytes) -> bool:
    # Digests have one length, so the time taken tells nothing of the secret's.
    return hmac.compare_digest(sha256(given).digest(), sha256(known).digest())
