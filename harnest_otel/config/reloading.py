"""Reads the config again without trusting a file that is being saved, and tells what changed."""

import json
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from harnest_otel.config.document import KeyPath, dotted
from harnest_otel.config.loader import LoadedConfig, read_config
from harnest_otel.config.schema import Config
from harnest_otel.model import ConfigError

_COMMENT = re.compile(r"(?:^|[ \t])#.*", re.MULTILINE)
_wait_for_writer = partial(time.sleep, 0.5)


def read_again(path: Path | None, running: LoadedConfig, wait: Callable[[], object] = _wait_for_writer) -> LoadedConfig:
    """Raises ConfigError for a bad file, and for one that is valid only because its end is missing."""
    first = read_config(path)
    wait()
    loaded = read_config(path)
    for file, text in loaded.texts.items():
        before = running.texts.get(file, "")
        if text != first.texts.get(file):
            raise ConfigError(f"{file} is still being written")
        if text != before and (sign := _sign_of_a_cut(text, before)):
            raise ConfigError(f"{file} looks half-written: {sign}")
    return loaded


def _sign_of_a_cut(text: str, before: str) -> str | None:
    content = _COMMENT.sub("", text).strip()
    if not content:
        return "it is empty. To run on the defaults, write {}"
    if content.endswith(":") and not _COMMENT.sub("", before).rstrip().endswith(content.splitlines()[-1]):
        return "its last key has no value"
    if before.startswith(text) and not text.endswith("\n") and before[len(text)] not in "\r\n":
        return "it stops in the middle of a line. If that is meant, end it with a line break"
    return None


def changes(old: Config, new: Config) -> list[str]:
    """Describes each key that was added, removed or changed."""
    return list(_differences(old.model_dump(mode="json"), new.model_dump(mode="json"), ()))


def _differences(old: Any, new: Any, keys: KeyPath) -> Iterator[str]:
    if old == new:
        return
    if keys == ("overrides",):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            if key in old and key in new:
                yield from _differences(old[key], new[key], keys if key == "settings" else (*keys, key))
            else:
                yield f"{dotted((*keys, key))} was {'added' if key in new else 'removed'}"
    elif all(isinstance(value, int | float | None) for value in (old, new)):
        yield f"{dotted(keys)} went from {json.dumps(old)} to {json.dumps(new)}"
    else:  # Text may be private, and this goes to the log.
        yield f"{dotted(keys)} changed"
