"""The `harnest-otel` command. Each subcommand's module imports what is heavy only when it runs."""

from importlib import import_module

import click

from harnest_otel.cli.options import CUT_SHORT
from harnest_otel.model import Unavailable, UserError
from harnest_otel.model.garbage import collect_rarely

COMMANDS = (
    "demo",
    "serve",
    "inspect",
    "score",
    "metrics",
    "check",
    "calibrate",
    "backfill",
    "compare",
    "backtest",
    "failures",
    "export",
    "export-evalset",
    "purge",
    "deploy-files",
)


class BadInput(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"harnest_otel.cli.{cmd_name.replace('-', '_')}").command
        return command

    def invoke(self, ctx: click.Context) -> None:
        collect_rarely()
        try:
            super().invoke(ctx)
        except (UserError, Unavailable) as error:
            raise BadInput(str(error)) from error
        if ctx.meta.get(CUT_SHORT):
            ctx.exit(1)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="harnest-otel")
def main() -> None:
    """Online evaluation of AI agents from their OpenTelemetry traces."""
