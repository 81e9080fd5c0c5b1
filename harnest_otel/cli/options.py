"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from harnest_otel.store.database import Database

Command = TypeVar("Command", bound=Callable[..., Any])

CUT_SHORT = "harnest_otel.cut_short"
"""A key of the context's `meta`. The judge's budget ran out, so the command ends its work and then exits with 1."""
DEFAULT_DATA = Path("harnest-data")


def option(flag: str, *names: str, **settings: Any) -> Callable[[Command], Command]:
    """An option that is also a HARNEST_OTEL_* variable."""
    variable = "HARNEST_OTEL_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, show_envvar=True, **settings)


def config_option(command: Command) -> Command:
    return option(
        "--config",
        "config_path",
        type=click.Path(path_type=Path),
        help="A YAML or JSON config, or an ADK test_config.json.",
    )(command)


def store_options(command: Command) -> Command:
    """Adds the parameters `data` and `database`."""
    command = option("--database", metavar="URL", help="postgresql://user@host/name, in place of --data.")(command)
    folder = click.Path(file_okay=False, path_type=Path)
    return option("--data", type=folder, help=f"The folder of the SQLite store.  [default: {DEFAULT_DATA}]")(command)


def store_url(data: Path | None, database: str | None) -> str:
    from harnest_otel.store.database import url_of_folder

    if data and database:
        raise click.UsageError("give --data or --database, not both")
    return database or url_of_folder(data or DEFAULT_DATA)


def existing_store(data: Path | None, database: str | None) -> "Database":
    from harnest_otel.store.opening import open_database

    return open_database(store_url(data, database), create=False)
