"""Who may use the console: known host names, same-site writes, and the token or a session made from it."""

import hmac
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from hashlib import sha256
from ipaddress import ip_address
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

    def admits(self, request: HTTPConnection) -> bool:
        if not self.tokens():
            return True
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        # Headers are decoded as Latin-1, so this gives back the bytes that were sent.
        if scheme.lower() == "bearer" and self.is_token(given.strip().encode("latin-1")):
            return True
        session = request.cookies.get(COOKIE, "")
        until = session.partition(".")[0]
        signed = any(_same(session.encode(), _session(token, until).encode()) for token in self.tokens())
        return signed and int(until) > time.time()

    def is_token(self, given: bytes) -> bool:
        return any(_same(given, token.encode()) for token in self.tokens())

    def new_session(self) -> str:
        """Signed with the first token, so that every replica accepts it and it ends when that token is withdrawn."""
        return _session(self.tokens()[0], str(int(time.time()) + SESSION_SECONDS))


def _session(token: str, until: str) -> str:
    return f"{until}.{hmac.new(token.encode(), f'session until {until}'.encode(), sha256).hexdigest()}"


def host_name(address: str) -> str:
    """The name alone, from a Host header, a URL or a bare address. Empty when there is none."""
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
