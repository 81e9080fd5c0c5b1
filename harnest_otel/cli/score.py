"""`harnest-otel score`."""

import sys
from contextlib import closing
from pathlib import Path

import click

from harnest_otel.cli.options import config_option


@click.command("score", short_help="Score every invocation in trace files.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="One JSON object per invocation. Notes go to standard error.")
@click.option(
    "--junit",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write a JUnit report, with a test for each criterion and agent, and for each eval case.",
)
@config_option
def command(paths: tuple[str, ...], as_json: bool, junit: Path | None, config_path: Path | None) -> None:
    """Score every invocation in trace files, unsampled.

    PATH is a file, a folder, or - for standard input, as for `inspect`. Exits with 1 when a configured criterion's mean
    is under its threshold, it fails more often than its max_failure_rate, it had an error or could score nothing, or
    an eval case fails. Exits with 2 for bad usage, config or input.
    """
    from harnest_otel.cli.input_notes import print_input_notes
    from harnest_otel.cli.json_lines import print_line
    from harnest_otel.cli.junit import write_junit
    from harnest_otel.cli.score_report import Showcase, print_summaries, print_verdict
    from harnest_otel.cli.terminal import console, progress_bar, sigterm_as_ctrl_c
    from harnest_otel.config import load_config
    from harnest_otel.pipeline.evaluate.scorer import Scorer
    from harnest_otel.pipeline.evaluate.verdict import RunVerdict
    from harnest_otel.pipeline.files.read import read_invocations
    from harnest_otel.pipeline.files.score import score_files

    click.get_current_context().with_resource(sigterm_as_ctrl_c())
    config = load_config(config_path)
    with (
        closing(Scorer(config)) as scorer,
        # The bar and the lines of JSON would overwrite each other on one terminal.
        progress_bar(hidden=as_json and sys.stdout.isatty()) as progress,
        read_invocations(paths, config, progress, parallel=True) as invocations,
        closing(score_files(invocations, scorer, progress)) as scored,
    ):
        verdict, showcase = RunVerdict(scorer.plan), Showcase(scorer.plan)
        show = print_line if as_json else showcase.add
        for each in scored:
            verdict.add(each)
            show(each.invocation, each.results)
    out, summaries = console(stderr=as_json), verdict.scorecard.summaries()
    showcase.print(out)
    print_summaries(out, summaries)
    print_input_notes(out, invocations)
    print_verdict(out, verdict)
    if junit:
        write_junit(junit, verdict.tests())
    sys.exit(1 if verdict.reasons() else 0)
