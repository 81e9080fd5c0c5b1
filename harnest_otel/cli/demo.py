"""`harnest-otel demo`."""

import sys
from pathlib import Path

import click

_PORT = click.IntRange(0, 65535)


@click.command("demo", short_help="Watch a bad release being caught, with no key and no network.")
@click.option("--live", is_flag=True, help="Score four answers of your own model, which is also the judge.")
@click.option(
    "--stay/--no-stay", default=None, help="Keep running after the story, until Ctrl-C.  [default: on a terminal]"
)
@click.option("--data", type=click.Path(file_okay=False, path_type=Path), help="A new folder to keep the store in.")
@click.option("--grpc-port", type=_PORT, metavar="PORT", help="OTLP over gRPC.  [default: 4317 if free]")
@click.option("--http-port", type=_PORT, metavar="PORT", help="OTLP over HTTP.  [default: 4318 if free]")
@click.option("--port", type=_PORT, metavar="PORT", help="Metrics and the console.  [default: 9464 if free]")
def command(
    *, live: bool, stay: bool | None, data: Path | None, grpc_port: int | None, http_port: int | None, port: int | None
) -> None:
    """Run the service and a real ADK agent, and watch a bad release being caught.

    The agent's model and the judge are scripted, so nothing is spent and nothing leaves this machine. With --live
    both are the model that OPENAI_BASE_URL, OPENAI_API_KEY and OPENAI_MODEL name.
    """
    from harnest_otel.cli import demo_story
    from harnest_otel.cli.terminal import sigterm_as_ctrl_c
    from harnest_otel.demo.processes import DemoFailed, Ports, choose_ports
    from harnest_otel.demo.stage import set_stage

    if data and data.is_dir() and any(data.iterdir()):
        raise click.BadParameter(f"{data} is not empty, and the demo needs a store of its own", param_hint="--data")
    if stay is None:
        stay = sys.stdin.isatty() and sys.stdout.isatty()
    asked = {"--grpc-port": grpc_port, "--http-port": http_port, "--port": port}
    ports = choose_ports(asked, usual=Ports(4317, 4318, 9464))
    tell = demo_story.tell_live if live else demo_story.tell
    try:
        with sigterm_as_ctrl_c(), set_stage(ports, data, live=live) as stage:
            tell(stage, stay=stay)
    except DemoFailed as failure:
        raise click.ClickException(f"The demo did not come about. {failure}") from None
