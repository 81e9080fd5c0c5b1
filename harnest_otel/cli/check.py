"""`harnest-otel check`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harnest_otel.cli.options import config_option
from harnest_otel.model import ConfigError, Criterion

if TYPE_CHECKING:
    from harnest_otel.pipeline.plan.profiles import Metrics, Plan


@click.command("check")
@config_option
@click.option("--judge", "call_judge", is_flag=True, help="Also make one real call to each judge.")
def command(config_path: Path | None, call_judge: bool) -> None:
    """Validate the config, list what it takes and leaves out, and warn of what can never run."""
    from harnest_otel.config import read_config
    from harnest_otel.pipeline.plan.profiles import make_plan, plan_without_calls
    from harnest_otel.pipeline.plan.warnings import warnings

    loaded = read_config(config_path)
    config = loaded.config
    if call_judge:
        (plan, metrics), keyless = make_plan(config), None
    else:
        plan, keyless = plan_without_calls(config)
    found = [f"`serve` and `score` would not start here. {keyless}"] if keyless else []
    _print_criteria(plan)
    for key in dict.fromkeys([*loaded.ignored, *_unread_options(plan)]):
        click.echo(f"Not used: {key}")
    found += warnings(plan)
    for warning in found:
        click.echo(f"{click.style('Warning:', fg='yellow')} {warning}")
    if call_judge:
        _call_judges(plan, metrics)
    caveat = f", with {len(found)} warning{'s' * (len(found) > 1)}" if found else ""
    click.echo(f"{config_path or 'The default config'} is valid{caveat}.")


def _print_criteria(plan: "Plan") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, highlight=False, emoji=False)
    *overrides, top = plan.profiles
    for profile in [top, *overrides]:
        title = f"For {profile.name}" if profile.match else "For all other agents" if overrides else "For all agents"
        named = [criterion for criterion in profile.criteria.values() if not criterion.implicit]
        headings = ("Criterion", "Threshold", "Weight", "Runs on", "Needs")
        table = Table(*(Column(heading, overflow="fold") for heading in headings), box=box.SIMPLE_HEAD, show_edge=False)
        for criterion in named:
            table.add_row(*_row(criterion))
        screens = ", ".join(criterion.name for criterion in profile.criteria.values() if criterion.implicit)
        console.print(title, style="bold")
        console.print(table if named else "No criteria.")
        console.print(f"Default screens: {screens or 'none'}.")
        eval_sets = profile.goldens.eval_sets
        for file, count in eval_sets.taken.items():
            console.print(f"Eval set {file}: {count:,} case{'s' * (count != 1)}.", soft_wrap=True)
        for file, reason in eval_sets.left_out.items():
            console.print(f"Left out {file}: {reason}.", soft_wrap=True)
        console.print()


def _unread_options(plan: "Plan") -> Iterator[str]:
    for profile in plan.profiles:
        for name, settings in profile.settings.criteria.items():
            if profile.criteria[name].info.source == "adk":
                from harnest_otel.metrics.adk.options import unread_options

                yield from (f"{settings.origin}: criteria.{name}.{key}" for key in unread_options(settings))


def _row(criterion: Criterion) -> tuple[str, ...]:
    info, calls = criterion.info, criterion.judge_calls
    return (
        criterion.name if criterion.name == info.name else f"{criterion.name} ({info.name})",
        "none" if criterion.threshold is None else f"{criterion.threshold:g}",
        f"{criterion.weight:g}",
        f"{criterion.judge_model or info.backend}, {calls} call{'s' * (calls != 1)}" if info.paid else info.backend,
        ", ".join(info.needs),
    )


def _call_judges(plan: "Plan", metrics: "Metrics") -> None:
    import asyncio

    from harnest_otel.config import CriterionConfig
    from harnest_otel.metrics.catalogue import build
    from harnest_otel.metrics.judge.probe import probe
    from harnest_otel.metrics.protocol import Request

    config = plan.config
    paid = [bound for bound in reversed(metrics.values()) if bound.criterion.info.paid]
    try:
        paid = paid or [build(Request("judge", CriterionConfig(metric="toxicity"), config, config))]
        for bound in {(bound.criterion.info.backend, bound.criterion.judge_model): bound for bound in paid}.values():
            click.echo(asyncio.run(probe(bound, config.judge)))
    except ConfigError as error:
        raise ConfigError(str(error).removeprefix("criteria.judge: ")) from None
