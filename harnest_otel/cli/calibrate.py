"""`harnest-otel calibrate`."""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harnest_otel.cli.options import CUT_SHORT
from harnest_otel.cli.records import FileRecords, record_options, record_source
from harnest_otel.model import InputError, Reason, UserError
from harnest_otel.model.shares import share_of

if TYPE_CHECKING:
    from harnest_otel.analysis.calibration import Baseline
    from harnest_otel.analysis.given_labels import GivenLabels


def _failure_rate(typed: str) -> float:
    rate = share_of(typed)
    if not 0 <= rate < 1:
        raise ValueError(f"{typed} is not a share under 1, such as 0.05 or 5%")
    return rate


@click.command("calibrate")
@record_options
@click.option(
    "--failure-rate", type=_failure_rate, default="0.05", metavar="RATE", help="What may fail.  [default: 5%]"
)
@click.option("--marks", is_flag=True, help="Try the criteria on the labels that people gave in the console.")
@click.option(
    "--labels",
    "labels_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The same, with the labels of this CSV or JSON Lines file.",
)
@click.option(
    "--days", type=click.FloatRange(0, min_open=True), help="Stored traffic to use.  [default: 7; all labels]"
)
@click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write the criteria here: YAML or JSON."
)
@click.option("--json", "as_json", is_flag=True, help="One JSON object per criterion.")
def command(
    failure_rate: float,
    marks: bool,
    labels_path: Path | None,
    days: float | None,
    output: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Derive thresholds from a baseline: the trace files at PATH, or else the stored traffic.

    Files are scored now, which calls the judge. Stored traffic has its scores already. With labels, a new or
    changed criterion is run on the labelled invocations alone, and no result is stored.
    """
    from harnest_otel.analysis.calibration import for_failure_rate, from_marks
    from harnest_otel.cli.calibrate_sources import from_files, from_store
    from harnest_otel.cli.calibration_report import fields, print_report
    from harnest_otel.cli.labels_file import read_labels
    from harnest_otel.config.writing import criteria_text

    config_path = options["config_path"]
    if options["paths"] and (marks or days):
        raise click.UsageError("--marks and --days read the store, so they take no PATH")
    _check_output(output, config_path)
    if days and options["since"] is not None:
        raise click.UsageError("give --days or --since, not both")
    labels = read_labels(labels_path) if labels_path else None
    by_labels = marks or labels is not None
    if days or not (options["paths"] or by_labels or options["since"] is not None):
        options["since"] = (options["until"] or time.time()) - (days or 7) * 86400
    with record_source(**options) as source:
        config = source.config
        if isinstance(source, FileRecords):
            baselines = from_files(source, labels)
        else:
            baselines = from_store(source, bool(config_path), marks, labels)
    if labels:
        _note_unused(labels, baselines)
    _require_scores(baselines, marks)
    if by_labels and config_path and not options["paths"] and any(each.unscored[Reason.BUDGET] for each in baselines):
        click.echo("The judge's budget cut this run short, so some labelled invocations were not judged.", err=True)
        click.get_current_context().meta[CUT_SHORT] = True

    proposals = [from_marks(each) if by_labels else for_failure_rate(each, failure_rate) for each in baselines]
    criteria = config.criteria | {proposal.baseline.name: proposal.settings for proposal in proposals}
    text = criteria_text(criteria, config.custom_metrics, as_json=bool(output and output.suffix.lower() == ".json"))
    if as_json:
        for proposal in proposals:
            click.echo(json.dumps(fields(proposal)))
    else:
        print_report(proposals, by_labels)
    if output:
        _write(output, text)
    elif not as_json:
        click.echo(text, nl=False)


def _check_output(output: Path | None, config_path: Path | None) -> None:
    if output and config_path and output.resolve() == config_path.resolve():
        raise click.UsageError("--output would overwrite the config, and it holds only criteria")
    if output and not output.parent.is_dir():
        raise click.UsageError(f"--output: there is no folder {output.parent}")


def _note_unused(labels: "GivenLabels", baselines: list["Baseline"]) -> None:
    from harnest_otel.cli.terminal import counted

    if not (unused := labels.unused):
        return
    first, known = unused[0], {each.name for each in baselines}
    what = f"the trace {first.trace_id}" + (f" and the span {first.span_id}" if first.span_id else "")
    if known and first.metric and first.metric.casefold() not in map(str.casefold, known):
        what = f"{first.metric[:80]!r}, and the criteria are {', '.join(sorted(known))}"
    message = f"No invocation and criterion fits {counted(len(unused), 'label')}. "
    message += f"The first, at line {first.line}, names {what}"
    if not any(each.labelled for each in baselines):
        raise InputError(message)
    click.echo(f"{message}.", err=True)


def _require_scores(baselines: list["Baseline"], marks: bool) -> None:
    if any(baseline.count or baseline.compared for baseline in baselines):
        return
    if rescaled := [each.name for each in baselines if each.left_out]:
        raise InputError(
            f"every score of {', '.join(rescaled)} was given under other settings or by another judge. "
            "Run `backfill` with this config first, or set OPENAI_MODEL as it is for the service"
        )
    if marks and not any(each.labelled for each in baselines):
        raise InputError("no result of a present criterion is marked right or wrong; mark some in the console")
    causes = "".join(f"; {each.name}: {', '.join(each.unscored)}" for each in baselines if each.unscored)
    raise InputError(f"the baseline holds no score of a configured criterion{causes}")


def _write(output: Path, text: str) -> None:
    try:
        output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UserError(f"cannot write {output}: {error.strerror}") from None
    click.echo(f"Wrote the criteria to {output}.", err=True)
