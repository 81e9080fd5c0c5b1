"""`harnest-otel serve`."""

import os
from pathlib import Path

import click

from harnest_otel.cli.options import config_option, option, store_options, store_url
from harnest_otel.console.paths import ExternalUrl
from harnest_otel.service.settings import ServiceRole, Settings, Tls

_PORT = click.IntRange(0, 65535)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _roles(_context: click.Context, _parameter: click.Parameter, text: str) -> frozenset[ServiceRole]:
    try:
        return frozenset(ServiceRole(word.strip().lower()) for word in text.split(","))
    except ValueError:
        raise click.BadParameter(f"expected some of {', '.join(ServiceRole)}, with commas between") from None


@click.command("serve", short_help="Receive OTLP, evaluate it, and serve metrics and the console.")
@config_option
@store_options
@option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@option("--grpc-port", type=_PORT, default=4317, show_default=True, metavar="PORT", help="OTLP over gRPC.")
@option("--http-port", type=_PORT, default=4318, show_default=True, metavar="PORT", help="OTLP over HTTP.")
@option("--port", type=_PORT, default=9464, show_default=True, metavar="PORT", help="Metrics, probes, console and API.")
@option("--roles", default=",".join(ServiceRole), show_default=True, callback=_roles, help="What this replica does.")
@option("--tls-cert", type=_FILE, help="A PEM certificate chain, for all three ports.")
@option("--tls-key", type=_FILE, help="Its PEM key.")
@option("--tls-client-ca", type=_FILE, help="Require client certificates signed by this CA.")
@option("--open-console", is_flag=True, help="Serve the console beyond loopback even with no token.")
@option("--allowed-hosts", default="", metavar="NAMES", help="Host names of the console, with commas between.")
@option("--external-url", type=ExternalUrl.parse, metavar="URL", help="The console's address behind a proxy.")
@option("--log-format", type=click.Choice(["text", "json"]), default="text", show_default=True)
@option("--debug-log", is_flag=True, help="Log the messages of exceptions and libraries, which may quote traces.")
def command(
    *,
    config_path: Path | None,
    data: Path | None,
    database: str | None,
    host: str,
    grpc_port: int,
    http_port: int,
    port: int,
    roles: frozenset[ServiceRole],
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_client_ca: Path | None,
    open_console: bool,
    allowed_hosts: str,
    external_url: ExternalUrl | None,
    log_format: str,
    debug_log: bool,
) -> None:
    """Receive OTLP, evaluate it, and serve metrics and the console.

    Bearer tokens come from HARNEST_OTEL_OTLP_TOKEN (senders) and HARNEST_OTEL_CONSOLE_TOKEN (console and API).
    With _FILE added, each names a file of tokens, which may change while the service runs.
    SIGHUP reloads the config, and SIGTERM drains.
    """
    if (tls_cert or tls_key or tls_client_ca) and not (tls_cert and tls_key):
        raise click.UsageError("TLS needs both --tls-cert and --tls-key")
    # Read when gRPC is imported. Its own log is neither structured nor rate-limited, and it never forks here.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

    import asyncio

    from harnest_otel.config.secrets import Secret
    from harnest_otel.service.listeners import usable_host
    from harnest_otel.service.logs import LogSettings, set_up_logging
    from harnest_otel.service.replica import Replica

    log = LogSettings(structured=log_format == "json", debug=debug_log)
    set_up_logging(log)
    settings = Settings(
        database_url=store_url(data, database),
        config_path=config_path,
        host=usable_host(host),
        grpc_port=grpc_port,
        http_port=http_port,
        port=port,
        roles=roles,
        tls=Tls(tls_cert, tls_key, tls_client_ca) if tls_cert and tls_key else None,
        otlp_tokens=Secret("HARNEST_OTEL_OTLP_TOKEN").lines,
        console_tokens=Secret("HARNEST_OTEL_CONSOLE_TOKEN").lines,
        open_console=open_console,
        allowed_hosts=tuple(allowed_hosts.replace(",", " ").split()),
        external_url=external_url or ExternalUrl(),
        log=log,
    )
    asyncio.run(Replica(settings).run())
