"""`harnest-otel inspect`."""

from collections import defaultdict
from functools import partial
from itertools import islice
from pathlib import Path

import click

from harnest_otel.cli.options import config_option

_LISTED = 100


@click.command("inspect", short_help="Rebuild invocations from trace files, and say what they lack.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="One JSON object per invocation. Notes go to standard error.")
@config_option
def command(paths: tuple[str, ...], as_json: bool, config_path: Path | None) -> None:
    """Rebuild invocations from trace files, and say what is missing from them.

    PATH is a file, a folder, or - for standard input: OTLP protobuf or JSON, the Collector's file exporter output, or a
    Tempo or Jaeger export, compressed or not. The config is read for its prices and the names of its criteria.
    """
    from harnest_otel.cli.input_notes import print_input_notes
    from harnest_otel.cli.inspect_report import print_invocations, print_services
    from harnest_otel.cli.json_lines import print_line
    from harnest_otel.cli.terminal import console, progress_bar, sigterm_as_ctrl_c
    from harnest_otel.config import load_config
    from harnest_otel.pipeline.files.read import read_invocations
    from harnest_otel.pipeline.plan.gaps import ServiceSurvey

    click.get_current_context().with_resource(sigterm_as_ctrl_c())
    config, out = load_config(config_path), console(stderr=as_json)
    with progress_bar() as progress:
        invocations = read_invocations(paths, config, progress, parallel=True)
    with invocations:
        services: defaultdict[str, ServiceSurvey] = defaultdict(partial(ServiceSurvey, config))
        for invocation in invocations:
            services[invocation.service].add(invocation)
            if as_json:
                print_line(invocation)
        if not as_json:
            print_invocations(out, islice(invocations, _LISTED))
            if len(invocations) > _LISTED:
                out.print(f"These are the first {_LISTED}. --json lists them all.\n")
        print_services(out, services)
        print_input_notes(out, invocations)
