"""The three ports. They are bound before anything else starts, so that a taken one is reported at once."""

import asyncio
import resource
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import grpc
import uvicorn

from harnest_otel.model import UserError
from harnest_otel.otlp.http import TimedProtocol
from harnest_otel.service.settings import Tls

CLOSE_SECONDS = 5
_OPEN_FILES = 65_536


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The service handles signals itself."""
        yield


class HttpListener:
    def __init__(self, host: str, port: int, flag: str, tls: Tls | None) -> None:
        try:
            family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            bound = socket.create_server(address[:2], family=family, backlog=2048, dualstack_ipv6=host == "::")
        except OSError as error:
            raise UserError(f"cannot listen on {host}:{port} ({flag}): {error.strerror}") from error
        # asyncio turns Nagle's algorithm off only on sockets that say they are TCP.
        self._socket = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, bound.detach())
        self._tls = tls
        self._running: tuple[_Server, asyncio.Task[None]] | None = None
        self.address = join_address(host, self._socket.getsockname()[1])
        self.url = f"{'https' if tls else 'http'}://{self.address}"

    def start(self, app: Any) -> None:
        config = uvicorn.Config(
            app,
            http=TimedProtocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=120,
            timeout_graceful_shutdown=CLOSE_SECONDS,
        )
        config.load()
        config.ssl = tls_context(self._tls) if self._tls else None
        server = _Server(config)
        self._running = server, asyncio.create_task(server.serve([self._socket]))

    async def stop(self) -> None:
        if self._running:
            self._running[0].should_exit = True
            await self._running[1]
        self._socket.close()


def allow_many_connections() -> None:
    """At the usual soft limit, a thousand idle senders would leave the store unable to open a file."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    with suppress(ValueError):  # macOS has a lower ceiling than it states.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def tls_context(tls: Tls) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(tls.cert, tls.key, password="")
        if tls.client_ca:
            context.load_verify_locations(tls.client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        raise UserError(
            f"the TLS files must be PEM, with an unencrypted key that fits the certificate: {error}"
        ) from error
    return context


def bind_grpc(server: grpc.aio.Server, host: str, port: int, tls: Tls | None) -> str:
    address = join_address(host, port)
    try:
        if tls is None:
            return join_address(host, server.add_insecure_port(address))
        credentials = grpc.ssl_server_credentials(
            [(tls.key.read_bytes(), tls.cert.read_bytes())],
            tls.client_ca.read_bytes() if tls.client_ca else None,
            require_client_auth=tls.client_ca is not None,
        )
        return join_address(host, server.add_secure_port(address, credentials))
    except RuntimeError as error:
        raise UserError(f"cannot listen on {address} (--grpc-port): is it in use?") from error


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
