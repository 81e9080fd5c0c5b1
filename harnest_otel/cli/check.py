"""`harnest-otel check`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harnest_otel.cli.options import config_option
from harnest_otel.model import Backend, ConfigError, Criterion

if TYPE_CHECKING:
    from harnest_otel.metrics.protocol import Bound
    from harnest_otel.pipeline.plan.profiles import Metrics, Plan


@click.command("check")
@config_option
@click.option("--judge", "call_judge", is_flag=True, help="Also make one real call to each judge.")
@click.option("--sinks", "try_sinks", is_flag=True, help="Also send a test message to each destination.")
def command(config_path: Path | None, call_judge: bool, try_sinks: bool) -> None:
    """Validate the config, list what it takes and leaves out, and warn of what can never run."""
    from harnest_otel.cli.check_sinks import send_trials, sink_warnings
    from harnest_otel.config import read_config
    from harnest_otel.pipeline.plan.profiles import connect, notices, plan_without_calls
    from harnest_otel.pipeline.plan.warnings import warnings

    loaded = read_config(config_path)
    plan, metrics = plan_without_calls(loaded.config)
    found = []
    try:
        connect(plan, metrics)
    except ConfigError as error:
        if call_judge:
            raise
        found.append(f"`serve` and `score` would not start here. {error}")
    _print_criteria(plan, metrics)
    for key in dict.fromkeys([*loaded.ignored, *_unread_options(plan)]):
        click.echo(f"Not used: {key}")
    found += [*notices(metrics), *warnings(plan), *sink_warnings(loaded.config)]
    for warning in found:
        _warn(warning)
    if call_judge:
        found += _call_judges(plan, metrics)
    if try_sinks:
        send_trials(loaded.config)
    caveat = f", with {len(found)} warning{'s' * (len(found) > 1)}" if found else ""
    click.echo(f"{config_path or 'The default config'} is valid{caveat}.")


def _warn(warning: str) -> None:
    click.echo(f"{click.style('Warning:', fg='yellow')} {warning}")


def _print_criteria(plan: "Plan", metrics: "Metrics") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, highlight=False, emoji=False)
    *overrides, top = plan.profiles
    for profile in [top, *overrides]:
        title = f"For {profile.name}" if profile.match else "For all other agents" if overrides else "For all agents"
        named = [criterion for criterion in (profile.criteria | profile.external).values() if not criterion.implicit]
        headings = ("Criterion", "Threshold", "Weight", "Runs on", "Needs")
        table = Table(*(Column(heading, overflow="fold") for heading in headings), box=box.SIMPLE_HEAD, show_edge=False)
        for criterion in named:
            table.add_row(*_row(criterion))
        screens = ", ".join(criterion.name for criterion in profile.criteria.values() if criterion.implicit)
        console.print(title, style="bold")
        console.print(table if named else "No criteria.")
        if paid := [metrics[profile.name, criterion.name] for criterion in named if criterion.info.paid]:
            console.print(_cost_of_a_thousand(paid, plan), soft_wrap=True)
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
            if name in profile.criteria and profile.criteria[name].info.source == "adk":
                from harnest_otel.metrics.adk.options import unread_options

                yield from (f"{settings.origin}: criteria.{name}.{key}" for key in unread_options(settings))


def _cost_of_a_thousand(paid: list["Bound"], plan: "Plan") -> str:
    from contextlib import closing

    from harnest_otel.metrics.estimate import typical_case
    from harnest_otel.pipeline.evaluate.costs import CostEstimator
    from harnest_otel.rebuild import PriceBook

    # An agent's rules share one call, and the first of them bears its cost.
    paid = [each for each in paid if not _shares_a_call(each.criterion)]
    with closing(CostEstimator(PriceBook(plan.config.prices), {})) as estimator:
        found = {
            each.criterion.name: estimator.estimate(each, typical_case(each.criterion.info.scope)) for each in paid
        }
    known = {name: 1000 * usd for name, (calls, usd) in found.items() if calls and usd is not None}
    if not known:
        return "The cost of 1,000 judged invocations is unknown. A judge with no list price needs one under `prices`."
    parts = ", ".join(f"{name} ${known[name]:,.2f}" if name in known else f"{name} unknown" for name in found)
    total = f"{'about' if len(known) == len(found) else 'over'} ${sum(known.values()):,.2f}"
    return f"1,000 judged invocations cost {total} ({parts}), at 1,000 tokens a turn and before any hidden thinking."


def _shares_a_call(criterion: Criterion) -> bool:
    return criterion.info.source == "rules" and not criterion.judge_calls


def _row(criterion: Criterion) -> tuple[str, ...]:
    info, count = criterion.info, criterion.judge_calls
    calls = "with the other rules" if _shares_a_call(criterion) else f"{count} call{'s' * (count != 1)}"
    return (
        criterion.name if criterion.name == info.name else f"{criterion.name} ({info.name})",
        "none" if criterion.threshold is None else f"{criterion.threshold:g}",
        "0" if info.backend is Backend.EXTERNAL else f"{criterion.weight:g}",
        f"{criterion.judge_model or info.backend}, {calls}" if info.paid else info.backend,
        ", ".join(info.needs),
    )


def _call_judges(plan: "Plan", metrics: "Metrics") -> list[str]:
    """Calls each service once for each way in which criteria set it up, and returns the warnings that it printed."""
    import asyncio
    from contextlib import AbstractContextManager, nullcontext

    from harnest_otel.metrics.judge.probe import announced_shutdown, probe
    from harnest_otel.metrics.judge_choice import choose_judge
    from harnest_otel.metrics.protocol import PaidService
    from harnest_otel.pipeline.plan.profiles import naming_criterion

    profiles = {profile.name: profile for profile in plan.profiles}
    services: dict[object, tuple[PaidService, AbstractContextManager[None]]] = {}
    for (profile, name), bound in metrics.items():
        settings = profiles[profile].settings
        for service in bound.services:
            set_up = (service.model, type(service), str(settings.criteria[name].options.get("judge_model_options")))
            services.setdefault((*set_up, settings.judge), (service, naming_criterion(profiles[profile], name)))
    found: list[str] = []
    for service, naming in services.values() or [(choose_judge(None, plan.config.judge), nullcontext())]:
        with naming:
            service.connect()
            click.echo(asyncio.run(probe(service)))
        if (warning := asyncio.run(announced_shutdown(service))) and warning not in found:
            _warn(warning)
            found.append(warning)
    return found
