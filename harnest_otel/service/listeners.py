"""The three ports. They are bound before anything else starts, so that a taken one is reported at once."""

import asyncio
import resource
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import grpc
import uvicorn

from harnest_otel.model import UserError
from harnest_otel.otlp.http import TimedProtocol
from harnest_otel.service.certificates import Certificates

CLOSE_SECONDS = 5
_OPEN_FILES = 65_536


class _ServerWithoutSignals(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The service handles signals itself."""
        yield


class HttpListener:
    def __init__(self, host: str, port: int, flag: str, tls: Certificates | None) -> None:
        try:
            family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            bound = socket.create_server(address[:2], family=family, backlog=2048, dualstack_ipv6=host == "::")
        except OSError as error:
            raise UserError(f"cannot listen on {host}:{port} ({flag}): {error.strerror}") from error
        # asyncio turns Nagle's algorithm off only on sockets that say they are TCP.
        self._socket = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, bound.detach())
        self._tls = tls
        self._running: tuple[_ServerWithoutSignals, asyncio.Task[None]] | None = None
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
        config.ssl = self._tls.http_context() if self._tls else None
        server = _ServerWithoutSignals(config)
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


def usable_host(host: str) -> str:
    """`::` means every address, so on a machine without IPv6 it means every IPv4 address."""
    return "0.0.0.0" if host == "::" and not socket.has_dualstack_ipv6() else host


def bind_grpc(server: grpc.aio.Server, host: str, port: int, tls: Certificates | None) -> str:
    address = join_address(host, port)
    try:
        if tls is None:
            return join_address(host, server.add_insecure_port(address))
        return join_address(host, server.add_secure_port(address, tls.grpc_credentials()))
    except RuntimeError as error:
        raise UserError(f"cannot listen on {address} (--grpc-port): is it in use?") from error


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
