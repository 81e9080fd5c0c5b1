"""Records producers again and replaces their captures in the tests' archives: `python -m recorder [PRODUCER]...`"""

import fnmatch
import sys
from pathlib import Path
from subprocess import CalledProcessError

import click

from recorder.archive import ARCHIVES, FOLDER, FURTHER_ARCHIVE, replace_captures
from recorder.lab import Lab
from recorder.producers import FURTHER_PRODUCERS, PRODUCERS
from recorder.recording import WORK, record
from recorder.scripts import SCRIPTS
from recorder.truth import Departure, capture_files


@click.command()
@click.argument("names", metavar="[PRODUCER]...", nargs=-1, type=click.Choice(list(PRODUCERS)))
@click.option("--script", "scripts", multiple=True, type=click.Choice(list(SCRIPTS)), help="Play only this script.")
@click.option("--only", default="*", metavar="GLOB", help="Play only the scenarios that match.")
@click.option(
    "--into",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=FOLDER,
    help="Keep the archives in this folder instead.",
)
def main(names: tuple[str, ...], scripts: tuple[str, ...], only: str, into: Path) -> None:
    """Records each PRODUCER, or all of them. A scenario that goes wrong keeps its earlier capture."""
    faults = 0
    for script in scripts or SCRIPTS:
        with Lab(SCRIPTS[script]()) as lab:
            for name in names or PRODUCERS:
                if played := fnmatch.filter(PRODUCERS[name].played(lab.script), only):
                    captures = _captures(lab, name, played)
                    archive = FURTHER_ARCHIVE if name in FURTHER_PRODUCERS else ARCHIVES[script]
                    replace_captures(into / archive, captures)
                    faults += len(played) - len(captures)
                    click.echo(f"{script} {name}: {len(captures)} of {len(played)} scenarios recorded")
    sys.exit(bool(faults))


def _captures(lab: Lab, name: str, played: list[str]) -> dict[str, dict[str, bytes]]:
    try:
        transcripts = record(lab, name, played)
    except (CalledProcessError, FileNotFoundError) as error:
        click.echo(f"{name}: could not be installed or started: {error}", err=True)
        return {}
    captures = {}
    for scenario in played:
        try:
            captures[f"{name}/{scenario}"] = capture_files(lab.script, name, transcripts.get(scenario))
        except Departure as departure:
            click.echo(f"{name}/{scenario}: {departure}. See {WORK / name}.log", err=True)
    return captures


if __name__ == "__main__":
    main()
