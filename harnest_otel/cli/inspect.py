"""`harnest-otel inspect`."""

from pathlib import Path

import click


@click.command("inspect")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="One JSON object per invocation; notes go to standard error.")
@click.option("--config", "config_path", type=click.Path(path_type=Path), help="For your own prices and criteria.")
def command(paths: tuple[str, ...], as_json: bool, config_path: Path | None) -> None:
    """Rebuild invocations from trace files, and say what is missing from them.

    PATH is a file, a folder, or - for standard input.
    """
    from harnest_otel.cli.json_lines import print_line
    from harnest_otel.config import load_config
    from harnest_otel.pipeline.files import read_invocations

    with read_invocations(paths, load_config(config_path), parallel=True) as invocations:
        for invocation in invocations:
            print_line(invocation)
