"""The screens as a source of metrics."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from harnest_otel.config import Config
from harnest_otel.metrics.protocol import Built, Request, Source
from harnest_otel.metrics.screens import (
    claimed_action,
    groundedness,
    injection,
    pii,
    prompt_leak,
    refusal,
    secrets,
    tool_arguments,
    tool_errors,
    tool_loop,
)
from harnest_otel.metrics.screens.leaks import score_leaks
from harnest_otel.metrics.screens.screen import Screen
from harnest_otel.model import ConfigError, MetricInfo

SCREENS: dict[str, Screen] = {
    module.SCREEN.info.name: module.SCREEN
    for module in (
        groundedness,
        pii,
        secrets,
        refusal,
        tool_errors,
        tool_loop,
        tool_arguments,
        injection,
        claimed_action,
        prompt_leak,
    )
}


class ScreenSource:
    def catalogue(self, config: Config) -> Iterable[MetricInfo]:
        return [screen.info for screen in SCREENS.values()]

    def build(self, info: MetricInfo, request: Request) -> Built:
        screen, options = SCREENS[info.name], dict(request.criterion.options)
        place = f"criteria.{request.name}"
        if request.criterion.expected is not None:
            raise ConfigError(f"{place}.expected: {info.name} compares with no expected value")
        if request.criterion.sample_rate is not None:
            raise ConfigError(f"{place}.sample_rate: {info.name} is a screen, and screens run on every invocation")
        if screen is pii.SCREEN and "kinds" in options:
            screen = _pii_of(options.pop("kinds"), place)
        if options:
            takes = "only the option `kinds`" if info.name == "pii" else "no options"
            raise ConfigError(f"{place}.options.{next(iter(options))}: {info.name} takes {takes}")
        return Built(metric=screen, info=info, fingerprint={"revision": screen.revision})


def _pii_of(kinds: object, place: str) -> Screen:
    chosen = [kinds] if isinstance(kinds, str) else kinds
    if not isinstance(chosen, list | tuple) or not chosen or any(kind not in pii.KINDS for kind in chosen):
        raise ConfigError(f"{place}.options.kinds: expected some of {', '.join(pii.KINDS)}")
    return replace(pii.SCREEN, score=partial(score_leaks, kinds=tuple(kind for kind in pii.KINDS if kind in chosen)))


SOURCE: Source = ScreenSource()
