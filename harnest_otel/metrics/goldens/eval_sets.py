"""Finds and reads ADK eval set files, and keeps an account of what it took and what it left out."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from harnest_otel.config.document import dotted, is_json, line_in_json, parse_plain, read_text
from harnest_otel.metrics.goldens.schema import WRITTEN_BY_ADK, EvalSetFile
from harnest_otel.model import ConfigError, Golden

MAX_MIB = 32

_SET_NAME = re.compile(r"(eval[_-]?set(?!_result).*|\.test)\.json$", re.IGNORECASE)
_SET_KEY = re.compile(r'"eval[_ -]?cases"\s*:', re.IGNORECASE)
_LIST_OF_TURNS = re.compile(r'\s*\[.*?"query"\s*:', re.DOTALL)


@dataclass(slots=True, frozen=True, kw_only=True)
class EvalCase:
    name: str
    """It is `SET_ID/CASE_ID`, with a number added where that is repeated."""
    set_id: str
    case_id: str
    turns: list[tuple[str, Golden]]
    is_scenario: bool
    user_id: str | None
    session_id: str | None


class EvalSets:
    """The cases in some files and folders. Raises ConfigError, naming the file and the line."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.cases: list[EvalCase] = []
        self.taken: dict[Path, int] = {}
        """The number of cases in each file."""
        self.left_out: dict[Path, str] = {}
        """The other JSON files of the folders, each with the reason."""
        self.warnings: list[str] = []
        self._names: Counter[str] = Counter()
        try:
            for path in map(Path, paths):
                (self._add_folder if path.is_dir() else self._add_file)(path.resolve())
        except ConfigError as error:
            raise ConfigError(f"eval_sets: {error}") from None
        self.left_out = {file: reason for file, reason in self.left_out.items() if file not in self.taken}

    def _add_folder(self, folder: Path) -> None:
        found = False
        for file in sorted(folder.rglob("*.[jJ][sS][oO][nN]")):
            names = file.relative_to(folder).parts
            if any(name.startswith(".") for name in names) or file.is_dir():
                continue
            if any(name.startswith("_") for name in names):
                self.left_out[file] = "its name or its folder's begins with `_`"
            elif _SET_NAME.search(file.name):
                self._add_file(file.resolve())
            else:
                self._add_if_eval_set(file.resolve())
            found = found or file.resolve() in self.taken
        if not found:
            raise ConfigError(f"{folder} holds no file that is an eval set")

    def _add_if_eval_set(self, file: Path) -> None:
        """Only a file that is plainly an eval set can stop start-up. Any other is left out."""
        text = ""
        try:
            text = read_text(file, MAX_MIB)
            if _SET_KEY.search(text) or _LIST_OF_TURNS.match(text):
                self._add_file(file)
            else:
                self.left_out[file] = "it is no eval set"
        except ConfigError as error:
            if _SET_KEY.search(text):
                raise
            self.warnings.append(f"A file in `eval_sets` was left out: {error}")

    def _add_file(self, file: Path) -> None:
        if file in self.taken:
            return
        eval_set = self._parse(file)
        self.taken[file] = len(eval_set.eval_cases)
        if not eval_set.eval_cases:
            self.warnings.append(f"The eval set {file} has no cases.")
        for entry in eval_set.eval_cases:
            name = f"{eval_set.eval_set_id or _stem(file)}/{entry.eval_id}"
            self._names[name] += 1
            case = EvalCase(
                name=name if self._names[name] == 1 else f"{name} ({self._names[name]})",
                set_id=eval_set.eval_set_id,
                case_id=entry.eval_id,
                turns=entry.turns(),
                is_scenario=entry.conversation is None,
                user_id=entry.session_input.user_id,
                session_id=entry.session_input.session_id,
            )
            self.cases.append(case)
            if not case.turns:
                self.warnings.append(f"The eval case {case.name} has no turns, so nothing can match it.")

    def _parse(self, file: Path) -> EvalSetFile:
        """ADK has the last word: it reads its list format, and any file that we would refuse."""
        text = read_text(file, MAX_MIB)
        document, complaint = parse_plain(text, file, MAX_MIB), None
        if not isinstance(document, list):
            try:
                return EvalSetFile.model_validate(document or {})
            except ValidationError as error:
                complaint = _described(error, file, text)
        try:
            eval_set = _as_adk_reads(document, _stem(file))
        except ValueError as error:
            raise ConfigError(complaint or f"{file}: {error}") from None
        if complaint:
            self.warnings.append(f"{complaint} Like ADK, we read the file without it.")
        return eval_set


def _as_adk_reads(document: Any, name: str) -> EvalSetFile:
    from harnest_otel.metrics.goldens.adk_loader import read_with_adk

    return EvalSetFile.model_validate(read_with_adk(document, name), context=WRITTEN_BY_ADK)


def _stem(file: Path) -> str:
    return re.sub(r"(\.(evalset|test))?\.\w+$", "", file.name, flags=re.IGNORECASE)


def _described(error: ValidationError, file: Path, text: str) -> str:
    problem = error.errors(include_input=False)[0]
    causes = {"missing": "this key is required", "model_type": "expected keys and values here"}
    cause = causes.get(problem["type"], problem["msg"].removeprefix("Value error, ").removeprefix("Input "))
    place = f"{file}, line {line_in_json(text, problem['loc'])}" if is_json(text, file) else str(file)
    return ": ".join(filter(None, [place, dotted(problem["loc"]), cause]))
