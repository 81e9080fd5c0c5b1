"""Which budgets and concurrency limits govern the agents of each override."""

from dataclasses import dataclass

from harnest_otel.config import AgentSettings, Budget, Config, Match

TOP_LEVEL = "default"


@dataclass(slots=True, frozen=True)
class Limits:
    """The top level's always apply, and an override's own as well. Both are keyed by profile name."""

    budgets: dict[str, Budget]
    pools: dict[str, int]

    @property
    def caps_dollars(self) -> bool:
        return any(budget.usd_per_day is not None for budget in self.budgets.values())

    @property
    def has_budget(self) -> bool:
        return any(budget != Budget() for budget in self.budgets.values())


def profile_name(match: Match) -> str:
    """Made from the match, not its position, so that reordering overrides keeps what each has spent."""
    terms = {**match.model_dump(exclude={"attributes", "failed"}), **match.attributes}
    words = [f"{key}={'|'.join(globs)}" for key, globs in terms.items() if globs]
    if match.failed is not None:
        words.append(f"failed={str(match.failed).lower()}")
    return ",".join(words) or "*"


def settings_by_profile(config: Config) -> dict[str, AgentSettings]:
    overrides = {profile_name(override.match): override.settings for override in reversed(config.overrides)}
    return {TOP_LEVEL: config, **overrides}


def limits_by_profile(config: Config) -> dict[str, Limits]:
    top = Limits({TOP_LEVEL: config.judge.budget}, {TOP_LEVEL: config.judge.max_concurrency})
    found = {TOP_LEVEL: top}
    for override in reversed(config.overrides):
        name, judge = profile_name(override.match), override.settings.judge
        budgets = {name: judge.budget} if override.own_budget else {}
        pools = {name: judge.max_concurrency} if judge.max_concurrency != config.judge.max_concurrency else {}
        found[name] = Limits(top.budgets | budgets, top.pools | pools)
    return found
