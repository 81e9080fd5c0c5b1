"""The config with its criteria resolved. A plan is plain data, so a process can follow it without any evaluator."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from harnest_otel.config import AgentSettings, Config, CriterionConfig, Match, matches
from harnest_otel.config.spelling import fold_metric
from harnest_otel.metrics.aggregate import aggregate_criterion
from harnest_otel.metrics.catalogue import Bound, build
from harnest_otel.metrics.goldens import Goldens
from harnest_otel.metrics.judge.shutdowns import known_shutdown, shutdown_warning
from harnest_otel.metrics.protocol import Request
from harnest_otel.metrics.screens import SCREENS, Screen
from harnest_otel.model import AGGREGATE, Backend, ConfigError, Criterion, Invocation
from harnest_otel.pipeline.plan.limits import TOP_LEVEL, Limits, limits_by_profile, profile_name
from harnest_otel.rebuild import PriceBook

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class Profile:
    """What applies to the invocations of one override, or of none."""

    name: str
    match: Match | None
    settings: AgentSettings
    limits: Limits
    goldens: Goldens
    criteria: dict[str, Criterion] = field(default_factory=dict)
    external: dict[str, Criterion] = field(default_factory=dict)
    """These are not among `criteria`, since we do not run them and an unrated invocation has no outcome for them."""
    screens: dict[str, Screen] = field(default_factory=dict)
    aggregate: Criterion | None = None

    def criterion(self, name: str) -> Criterion | None:
        return self.aggregate if name == AGGREGATE else self.criteria.get(name) or self.external.get(name)

    def names_of(self, external: Criterion) -> tuple[str, str | None]:
        """Returns the names of the outside scores that the criterion takes."""
        return external.name, self.settings.criteria[external.name].attribute

    def configured(self) -> list[tuple[Criterion, CriterionConfig | None]]:
        """Each criterion with its entry in the config. A default screen has none."""
        return [(criterion, self.settings.criteria.get(name)) for name, criterion in self.criteria.items()]


@dataclass(slots=True)
class Plan:
    config: Config
    profiles: list[Profile]
    """The overrides in order, then the top level."""

    def profile(self, invocation: Invocation) -> Profile:
        return next(each for each in self.profiles if each.match is None or matches(each.match, invocation))

    def profile_named(self, override: str | None) -> Profile:
        return next(each for each in self.profiles if each.match is None or each.name == override)

    @property
    def has_jobs(self) -> bool:
        """Whether any criterion is more than a screen."""
        return any(len(profile.criteria) > len(profile.screens) for profile in self.profiles)


Metrics = dict[tuple[str, str], Bound]
"""By profile name and criterion name."""


def make_plan(config: Config) -> tuple[Plan, Metrics]:
    """Builds every criterion, finds its judge's credentials and logs any notice. Raises ConfigError."""
    plan, metrics = plan_without_calls(config)
    connect(plan, metrics)
    for notice in notices(metrics):
        logger.warning("%s", notice)
    return plan, metrics


def plan_without_calls(config: Config) -> tuple[Plan, Metrics]:
    """Builds every criterion, which may import ADK but needs no credentials. Raises ConfigError."""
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


def connect(plan: Plan, metrics: Metrics) -> None:
    """Raises ConfigError if a paid service has no credentials."""
    profiles = {profile.name: profile for profile in plan.profiles}
    for (profile, name), bound in metrics.items():
        for service in bound.services:
            with naming_criterion(profiles[profile], name):
                service.connect()


def notices(metrics: Metrics) -> list[str]:
    """Returns what start-up and `check` say of the judges and libraries in use."""
    found = [warning for bound in metrics.values() for warning in bound.warnings]
    models = [service.model for bound in metrics.values() for service in bound.services]
    found += [shutdown_warning(model, day) for model in models if (day := known_shutdown(model))]
    return list(dict.fromkeys(found))


@contextmanager
def naming_criterion(profile: Profile, name: str) -> Iterator[None]:
    """Adds to a ConfigError whatever it does not yet say of where the criterion is set."""
    try:
        yield
    except ConfigError as error:
        origin = profile.settings.criteria[name].origin if name in profile.settings.criteria else ""
        place = [part for part in (origin, f"criteria.{name}") if part not in str(error)]
        override = f" (in the override for {profile.name})" if profile.match else ""
        raise ConfigError(": ".join([*place, f"{error}{override}"])) from error


def _fill(profile: Profile, config: Config) -> list[Bound]:
    settings = profile.settings
    named = [_build(profile, config, name, criterion) for name, criterion in settings.criteria.items()]
    for criterion in (bound.criterion for bound in named):
        (profile.external if criterion.info.backend is Backend.EXTERNAL else profile.criteria)[criterion.name] = (
            criterion
        )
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
    with naming_criterion(profile, name):
        bound = build(Request(name, settings, profile.settings, config))
        _check_priced(bound, profile, config)
    return bound


def _check_priced(bound: Bound, profile: Profile, config: Config) -> None:
    criterion = bound.criterion
    if not criterion.info.paid or not profile.limits.caps_dollars:
        return
    if criterion.info.backend is Backend.VERTEX:
        raise ConfigError(
            f"judge.budget.usd_per_day cannot be kept: criteria.{criterion.name} runs on Vertex, which reports no "
            "tokens, so its calls cannot be priced. Use calls_per_hour in its place."
        )
    prices = PriceBook(config.prices)
    for model, provider in ((service.model, service.provider) for service in bound.services):
        if prices.ceiling(model, provider, 1000, 1000) is None:
            raise ConfigError(
                f"judge.budget.usd_per_day cannot be kept: {model}, which criteria.{criterion.name} calls, has no "
                "price. Add it under `prices`, or use calls_per_hour."
            )
