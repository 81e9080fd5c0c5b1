"""Holds the running config, and replaces it on SIGHUP unless the new one is bad."""

import logging
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harnest_otel.config import Config, read_config
from harnest_otel.config.document import parse_plain, read_text
from harnest_otel.config.reloading import changes, read_again
from harnest_otel.console.site import Reload
from harnest_otel.metrics.goldens.eval_sets import MAX_MIB
from harnest_otel.model import UserError
from harnest_otel.pipeline.plan.profiles import Plan

logger = logging.getLogger(__name__)


class RunningConfig:
    """`check` raises UserError for a config that cannot run, and then so does the constructor."""

    def __init__(self, path: Path | None, check: Callable[[Config], None]) -> None:
        self._path = path
        self._check = check
        self._loaded = read_config(path)
        check(self.config)
        self.plan: Plan | None = None
        """It is None on a replica that does not evaluate."""

    @property
    def config(self) -> Config:
        return self._loaded.config

    def reload(self, start_workers: Callable[[Config], Plan] | None) -> Reload:
        try:
            loaded = read_again(self._path, self._loaded)
            self._check(loaded.config)
            if self.plan:
                _check_eval_sets_are_whole(self.plan, loaded.config)
            plan = start_workers(loaded.config) if start_workers else None
        except UserError as error:
            logger.error("The config was not reloaded, and the old one is still running: %s", error)
            return Reload(time.time(), error=str(error))
        changed = changes(self.config, loaded.config)
        if self.plan and plan:
            changed += dict.fromkeys(_changes_beyond_the_file(self.plan, plan))
        self._loaded, self.plan = loaded, plan
        logger.info("The config was reloaded: %s.", "; ".join(changed) or "nothing changed")
        return Reload(time.time(), changes=tuple(changed))


def _check_eval_sets_are_whole(running: Plan, config: Config) -> None:
    """In a folder, a file that is being saved would be left out as no eval set, and its cases would vanish."""
    named = {
        path for settings in (config, *(each.settings for each in config.overrides)) for path in settings.eval_sets
    }
    folders = [path.resolve() for path in named if path.is_dir()]
    for file in {file for profile in running.profiles for file in profile.goldens.eval_sets.taken}:
        if file.exists() and any(map(file.is_relative_to, folders)):
            parse_plain(read_text(file, MAX_MIB), file, MAX_MIB)


def _changes_beyond_the_file(old: Plan, new: Plan) -> Iterator[str]:
    """A custom metric's code and the eval sets can change while the config stays the same."""
    earlier = {profile.name: profile for profile in old.profiles}
    for profile in new.profiles:
        if (before := earlier.get(profile.name)) is None:
            continue
        for name, criterion in profile.criteria.items():
            if name in before.criteria and before.criteria[name].version != criterion.version:
                yield f"{name} has the new version {criterion.version}"
        cases, earlier_cases = profile.goldens.eval_sets.cases, before.goldens.eval_sets.cases
        if cases != earlier_cases:
            yield f"the eval cases changed, from {len(earlier_cases):,} to {len(cases):,}"
