"""The config with its criteria resolved. A plan is plain data, so a process can follow it without any evaluator."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from harnest_otel.config import AgentSettings, Config, CriterionConfig, Match, matches
from harnest_otel.config.spelling import fold_metric
from harnest_otel.metrics.aggregate import aggregate_criterion
from harnest_otel.metrics.catalogue import Bound, build
from harnest_otel.metrics.goldens import Goldens
from harnest_otel.metrics.protocol import Request
from harnest_otel.metrics.screens import SCREENS, Screen
from harnest_otel.model import AGGREGATE, Backend, ConfigError, Criterion, Invocation, ModelCall
from harnest_otel.pipeline.plan.limits import TOP_LEVEL, Limits, limits_by_profile, profile_name
from harnest_otel.rebuild import PriceBook

_KEY = "OPENAI_API_KEY"


@dataclass(slots=True)
class Profile:
    """What applies to the invocations of one override, or of none."""

    name: str
    match: Match | None
    settings: AgentSettings
    limits: Limits
    goldens: Goldens
    criteria: dict[str, Criterion] = field(default_factory=dict)
    screens: dict[str, Screen] = field(default_factory=dict)
    aggregate: Criterion | None = None

    def criterion(self, name: str) -> Criterion | None:
        return self.aggregate if name == AGGREGATE else self.criteria.get(name)


@dataclass(slots=True)
class Plan:
    config: Config
    profiles: list[Profile]
    """The overrides in order, then the top level."""

    def profile(self, invocation: Invocation) -> Profile:
        return next(each for each in self.profiles if each.match is None or matches(each.match, invocation))

    @property
    def has_jobs(self) -> bool:
        """Whether any criterion is more than a screen."""
        return any(len(profile.criteria) > len(profile.screens) for profile in self.profiles)


Metrics = dict[tuple[str, str], Bound]
"""By profile name and criterion name."""


def make_plan(config: Config) -> tuple[Plan, Metrics]:
    """Builds every criterion, which may import ADK. Raises ConfigError."""
    limits = limits_by_profile(config)
    goldens: dict[tuple[Path, ...], Goldens] = {}
    layers: list[tuple[str, Match | None, AgentSettings]] = [(TOP_LEVEL, None, config)]
    layers += [(profile_name(override.match), override.match, override.settings) for override in config.overrides]
    profiles: dict[str, Profile] = {}
    metrics: Metrics = {}
    for name, match, settings in layers:
        if name in profiles:
            raise ConfigError(f"overrides: two have the match {name}, so the second could never apply")
        if settings.eval_sets not in goldens:
            goldens[settings.eval_sets] = Goldens(settings.eval_sets)
        profile = profiles[name] = Profile(name, match, settings, limits[name], goldens[settings.eval_sets])
        for bound in _fill(profile, config):
            metrics[name, bound.criterion.name] = bound
    top, *overrides = profiles.values()
    return Plan(config, [*overrides, top]), metrics


def plan_without_calls(config: Config) -> tuple[Plan, ConfigError | None]:
    """For commands that call no judge, and so need no key. The error is what the lack of one does to the others."""
    try:
        return make_plan(config)[0], None
    except ConfigError as error:
        if _KEY not in str(error) or os.environ.get(_KEY, "").strip():
            raise
        os.environ[_KEY] = "unset"
        try:
            return make_plan(config)[0], error
        finally:
            del os.environ[_KEY]


def _fill(profile: Profile, config: Config) -> list[Bound]:
    settings = profile.settings
    named = [_build(profile, config, name, criterion) for name, criterion in settings.criteria.items()]
    profile.criteria = {bound.criterion.name: bound.criterion for bound in named}
    defaults = [
        _build(profile, config, name, CriterionConfig())
        for name in (SCREENS if settings.screens else ())
        if not any(_replaces(bound.criterion, name) for bound in named)
    ]
    profile.criteria |= {bound.criterion.name: replace(bound.criterion, implicit=True) for bound in defaults}
    profile.screens = {
        bound.criterion.name: bound.metric for bound in named + defaults if isinstance(bound.metric, Screen)
    }
    profile.aggregate = aggregate_criterion(profile.criteria.values())
    return named + defaults


def _replaces(criterion: Criterion, screen: str) -> bool:
    """Another metric that only has a name like the screen's must not switch the screen off."""
    return criterion.name == screen or (
        criterion.info.name == screen and fold_metric(criterion.name) == fold_metric(screen)
    )


def _build(profile: Profile, config: Config, name: str, settings: CriterionConfig) -> Bound:
    try:
        bound = build(Request(name, settings, profile.settings, config))
        _check_priced(bound, profile, config)
    except ConfigError as error:
        origin = f"{settings.origin}: " if settings.origin and settings.origin not in str(error) else ""
        override = f" (in the override for {profile.name})" if profile.match else ""
        raise ConfigError(f"{origin}{error}{override}") from error
    return bound


def _check_priced(bound: Bound, profile: Profile, config: Config) -> None:
    criterion = bound.criterion
    if not criterion.info.paid or all(budget.usd_per_day is None for budget in profile.limits.budgets.values()):
        return
    if criterion.info.backend is Backend.VERTEX:
        raise ConfigError(
            f"judge.budget.usd_per_day cannot be kept: criteria.{criterion.name} runs on Vertex, which reports no "
            "tokens, so its calls cannot be priced. Use calls_per_hour in its place."
        )
    prices = PriceBook(config.prices)
    for model in bound.paid_models:
        if prices.cost(ModelCall(model=model, input_tokens=1000, output_tokens=1000)) is None:
            raise ConfigError(
                f"judge.budget.usd_per_day cannot be kept: {model}, which criteria.{criterion.name} calls, has no "
                "price. Add it under `prices`, or use calls_per_hour."
            )
