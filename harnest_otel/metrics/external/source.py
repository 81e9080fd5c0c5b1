"""`metric: external`. Nothing runs for it: its results are made from the scores that arrive."""

from collections.abc import Iterable
from dataclasses import replace
from math import isfinite

from harnest_otel.config import Config
from harnest_otel.metrics.protocol import Built, Request
from harnest_otel.model import Backend, Case, ConfigError, Evaluation, MetricInfo, Reason, Skip

EXTERNAL = MetricInfo(
    name="external",
    source="external",
    description="A score that your users or your own code give. Its rate is among the invocations that were rated.",
    backend=Backend.EXTERNAL,
)


class ExternalSource:
    def catalogue(self, config: Config) -> Iterable[MetricInfo]:
        return [EXTERNAL]

    def build(self, info: MetricInfo, request: Request) -> Built:
        criterion, place = request.criterion, f"criteria.{request.name}"
        unused = [key for key in ("expected", "sample_rate") if getattr(criterion, key) is not None]
        if unused := unused + [option for option in criterion.options if option != "range"]:
            raise ConfigError(f"{place}.{unused[0]}: an external score does not take this key")
        threshold = criterion.threshold or 0.0
        match criterion.options.get("range", [min(0.0, threshold), max(1.0, threshold)]):
            case [int() | float() as low, int() | float() as high] if low < high and isfinite(high - low):
                ranged = replace(info, range=(float(low), float(high)))
                return Built(metric=self, info=ranged, fingerprint={"attribute": criterion.attribute})
        raise ConfigError(f"{place}.range: expected the lowest and the highest score, as in [1, 5]")

    async def evaluate(self, case: Case) -> Evaluation:
        """It is reached only by a job that was queued while the criterion had another metric."""
        return Skip(Reason.CRITERION_CHANGED)


SOURCE = ExternalSource()
