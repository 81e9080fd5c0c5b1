"""Tells each agent's sampling what its budgets can afford, and whether a screen has drifted."""

from collections import defaultdict
from collections.abc import Callable, Collection

from harnest_otel.config import Config
from harnest_otel.pipeline.plan.limits import TOP_LEVEL, limits_by_profile
from harnest_otel.sampling import Account, Pacer, shares
from harnest_otel.store.coordination import spend, steering
from harnest_otel.store.coordination.spend import Unit
from harnest_otel.store.database import Database, Transaction
from harnest_otel.store.monitoring import drift
from harnest_otel.store.records import agents

STEER_SECONDS = 2.0


class SamplingControl:
    def __init__(self, database: Database, config: Callable[[], Config]) -> None:
        self._database = database
        self._config = config
        self._pacers: dict[tuple[str, Unit], Pacer] = {}

    def step(self) -> None:
        with self._database.read() as transaction:
            standing = steering.load(transaction)
            scales = self._scales(transaction, {key: scale for key, (scale, _) in standing.items()})
            suspicious = drift.suspicious_agents(transaction)
        asked = {key: (scales.get(key, 1.0), key in suspicious) for key in scales.keys() | suspicious}
        if asked != standing:
            with self._database.write() as transaction:
                steering.replace(transaction, asked)

    def _scales(self, transaction: Transaction, standing: dict[int, float]) -> dict[int, float]:
        """Of the agents that are held back. Each follows the tightest of its budgets."""
        profiles = limits_by_profile(self._config())
        limits = {
            (name, unit): limit
            for each in profiles.values()
            for name, budget in each.budgets.items()
            for unit in Unit
            if (limit := unit.limit(budget)) is not None
        }
        if not limits:
            return {}
        members: dict[str, list[int]] = defaultdict(list)
        for agent_id, in_use in agents.profiles_in_use(transaction).items():
            for name in {name for each in in_use for name in profiles.get(each, profiles[TOP_LEVEL]).budgets}:
                members[name].append(agent_id)
        used, waiting = spend.used(transaction), steering.waiting_calls(transaction)
        scales: dict[int, float] = {}
        for (name, unit), limit in limits.items():
            per_call = steering.usd_per_call(transaction, name) if unit is Unit.USD else 1.0
            account = Account(
                limit=limit,
                committed=used.get((name, unit), 0.0) + per_call * sum(waiting.get(key, 0) for key in members[name]),
                per_call=per_call,
                start=unit.period_start(transaction.now),
                period=unit.period,
            )
            if (name, unit) not in self._pacers:
                self._pacers[name, unit] = Pacer(_lowest(standing, members[name]))
            if (scale := self._pacers[name, unit].update(account, transaction.now)) < 1:
                traffic = steering.recent_traffic(transaction)
                for key, share in shares(scale, {key: traffic.get(key, 0) for key in members[name]}).items():
                    scales[key] = min(share, scales.get(key, 1.0))
        return {key: scale for key, scale in scales.items() if scale < 1}


def _lowest(standing: dict[int, float], members: Collection[int]) -> float:
    """A replica that takes over starts where the last one left off."""
    return min((standing.get(key, 1.0) for key in members), default=1.0)
