"""`harnest-otel deploy-files`."""

import shutil
from pathlib import Path

import click

from harnest_otel.model import UserError

SHIPPED = (
    "deploy/prometheus/rules",
    "deploy/prometheus/settings.yaml",
    "deploy/alertmanager",
    "deploy/grafana/dashboards",
    "deploy/grafana/provisioning",
    "collector",
)
"""These paths of the repository are in the wheel too, as pyproject.toml says."""

_EDITED_BY_USERS = ("prometheus/settings.yaml", "alertmanager/alertmanager.yaml")
_PACKAGE = Path(__file__).parents[1]


@click.command("deploy-files", short_help="Write this version's alert rules, dashboards and Collector pipelines.")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def command(folder: Path) -> None:
    """Write the alert rules, dashboards and Collector pipelines of this version into DIR.

    Run it again after an upgrade. It replaces what it wrote before, except for the two files that are yours to edit:
    prometheus/settings.yaml and alertmanager/alertmanager.yaml.
    """
    root = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent
    files = [file for path in SHIPPED for file in (root / path, *sorted((root / path).rglob("*"))) if not file.is_dir()]
    for file in files:
        name = file.relative_to(root).as_posix().removeprefix("deploy/")
        if name in _EDITED_BY_USERS and (folder / name).exists():
            click.echo(f"Kept {folder / name}")
            continue
        try:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / name)
        except OSError as error:
            raise UserError(f"cannot write {folder / name}: {error}") from None
        click.echo(f"Wrote {folder / name}")
