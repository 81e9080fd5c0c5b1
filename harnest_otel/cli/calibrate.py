"""`harnest-otel calibrate`."""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harnest_otel.cli.records import FileRecords, StoredRecords, record_options, record_source
from harnest_otel.model import InputError, UserError
from harnest_otel.model.shares import share_of

if TYPE_CHECKING:
    from harnest_otel.analysis.calibration import Baseline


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
@click.option("--marks", is_flag=True, help="Fit to the results that people marked right or wrong, not to a rate.")
@click.option("--days", type=click.FloatRange(0, min_open=True), help="Stored traffic to use.  [default: 7; all marks]")
@click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write the criteria here: YAML or JSON."
)
@click.option("--json", "as_json", is_flag=True, help="One JSON object per criterion.")
def command(
    failure_rate: float,
    marks: bool,
    days: float | None,
    output: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Derive thresholds from a baseline: the trace files at PATH, or else the stored traffic.

    Files are scored now, which calls the judge. Stored traffic has its scores already.
    """
    from harnest_otel.analysis.calibration import for_failure_rate, from_marks
    from harnest_otel.cli.calibration_report import fields, print_report
    from harnest_otel.config.writing import criteria_text

    config_path = options["config_path"]
    if options["paths"] and (marks or days):
        raise click.UsageError("--marks and --days read the store, so they take no PATH")
    if output and config_path and output.resolve() == config_path.resolve():
        raise click.UsageError("--output would overwrite the config, and it holds only criteria")
    if output and not output.parent.is_dir():
        raise click.UsageError(f"--output: there is no folder {output.parent}")
    if days and options["since"] is not None:
        raise click.UsageError("give --days or --since, not both")
    if days or not (options["paths"] or marks or options["since"] is not None):
        options["since"] = (options["until"] or time.time()) - (days or 7) * 86400
    with record_source(**options) as source:
        config = source.config
        baselines = (
            _from_files(source) if isinstance(source, FileRecords) else _from_store(source, bool(config_path), marks)
        )
    _require_scores(baselines, marks)

    proposals = [from_marks(each) if marks else for_failure_rate(each, failure_rate) for each in baselines]
    criteria = config.criteria | {proposal.baseline.name: proposal.settings for proposal in proposals}
    text = criteria_text(criteria, config.custom_metrics, as_json=bool(output and output.suffix.lower() == ".json"))
    if as_json:
        for proposal in proposals:
            click.echo(json.dumps(fields(proposal)))
    else:
        print_report(proposals, marks)
    if output:
        _write(output, text)
    elif not as_json:
        click.echo(text, nl=False)


def _from_files(source: FileRecords) -> list["Baseline"]:
    from harnest_otel.analysis.baselines import gather

    config = source.config
    if not config.criteria and not any(override.settings.criteria for override in config.overrides):
        raise UserError("there are no criteria to calibrate: name a config that has some, with --config")
    return gather(source.read(), lambda record: source.plan.profile_named(record.override).configured())


def _from_store(source: StoredRecords, by_config: bool, marks: bool) -> list["Baseline"]:
    """Takes the scores on the scale that each agent's criterion has in the config or, with none, in the service."""
    from harnest_otel.analysis.baselines import gather
    from harnest_otel.pipeline.plan.profiles import plan_without_calls
    from harnest_otel.pipeline.stored.criteria import criteria_of_agents

    plan = plan_without_calls(source.config)[0] if by_config else None
    with source.database.read() as transaction:
        criteria = criteria_of_agents(transaction, plan, source.selection)
    listed = [each for own in criteria.values() for each in own]
    return gather(source.read(labelled=marks), lambda record: criteria.get(record.agent_id, ()), listed, labelled=marks)


def _require_scores(baselines: list["Baseline"], marks: bool) -> None:
    if any(baseline.count for baseline in baselines):
        return
    if rescaled := [each.name for each in baselines if each.left_out]:
        raise InputError(
            f"every score of {', '.join(rescaled)} was given under other settings or by another judge. "
            "Run `backfill` with this config first, or set OPENAI_MODEL as it is for the service"
        )
    if marks:
        raise InputError("no result of a present criterion is marked right or wrong; mark some in the console")
    causes = "".join(f"; {each.name}: {', '.join(each.unscored)}" for each in baselines if each.unscored)
    raise InputError(f"the baseline holds no score of a configured criterion{causes}")


def _write(output: Path, text: str) -> None:
    try:
        output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UserError(f"cannot write {output}: {error.strerror}") from None
    click.echo(f"Wrote the criteria to {output}.", err=True)
