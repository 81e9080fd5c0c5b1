"""Reads ADK eval set files, whose keys may be spelt as freely as the config's."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, model_validator

from harnest_otel.config.document import parse_document, read_text
from harnest_otel.config.shapes import shape, validated
from harnest_otel.config.spelling import fold, spelt
from harnest_otel.model import ConfigError, Golden, ToolCall

MAX_MIB = 32

_FILE_NAME = re.compile(r"(eval[_-]?set(?!_result).*|\.test)\.json$", re.IGNORECASE)


@dataclass(slots=True, frozen=True)
class EvalCase:
    set_id: str
    case_id: str
    turns: list[tuple[str, Golden]]
    """The user's text and what is expected. A scenario has one turn, its starting prompt."""
    is_scenario: bool


class _Node(BaseModel):
    # ADK adds keys from release to release.
    model_config = ConfigDict(extra="ignore")


def _refuse_strangers(values: dict[str, Any], wanted: tuple[str, ...], harmless: tuple[str, ...]) -> dict[str, Any]:
    """Under another name, what is expected would be read as expecting nothing, and that is scored."""
    strangers = [key for key in values if not spelt(key, harmless)]
    if strangers and values.keys().isdisjoint(wanted):
        raise ValueError(f"unknown key `{strangers[0]}`; did you mean `{wanted[0]}`?")
    return values


class _Call(_Node):
    name: str
    args: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _no_strangers(cls, values: dict[str, Any]) -> dict[str, Any]:
        return _refuse_strangers(values, ("args",), ("name", "id", "partial_args", "will_continue"))


class _Part(_Node):
    text: str | None = None
    thought: bool | None = None
    function_call: _Call | None = None


class _Content(_Node):
    parts: tuple[_Part, ...] = ()

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if part.text and not part.thought)


class _Event(_Node):
    content: _Content | None = None


class _Steps(_Node):
    tool_uses: tuple[_Call, ...] = ()
    invocation_events: tuple[_Event, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _no_strangers(cls, values: dict[str, Any]) -> dict[str, Any]:
        return _refuse_strangers(values, tuple(cls.model_fields), ("tool_responses", "intermediate_responses"))

    @property
    def tool_calls(self) -> list[ToolCall]:
        parts = [part for event in self.invocation_events if event.content for part in event.content.parts]
        calls = [*self.tool_uses, *(part.function_call for part in parts if part.function_call)]
        return [ToolCall(name=call.name, args=call.args) for call in calls]


class _RubricContent(_Node):
    text_property: str


class _Rubric(_Node):
    rubric_id: str
    rubric_content: _RubricContent
    description: str | None = None
    type: str | None = None


class _Turn(_Node):
    user_content: _Content
    final_response: _Content | None = None
    intermediate_data: _Steps | None = None
    rubrics: tuple[_Rubric, ...] = ()


class _Scenario(_Node):
    starting_prompt: str
    conversation_plan: str
    user_persona: Any = None


class _Case(_Node):
    eval_id: str
    conversation: tuple[_Turn, ...] | None = None
    conversation_scenario: _Scenario | None = None
    rubrics: tuple[_Rubric, ...] = ()

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.conversation is None) == (self.conversation_scenario is None):
            raise ValueError("a case needs either a conversation or a conversationScenario")
        return self


class _Set(_Node):
    eval_set_id: str = ""
    eval_cases: tuple[_Case, ...]


def read_cases(paths: Iterable[Path]) -> list[EvalCase]:
    """Raises ConfigError, naming the file and the line."""
    try:
        files = dict.fromkeys(file.resolve() for path in paths for file in _files(Path(path)))
        return [case for file in files for case in _read(file)]
    except ConfigError as error:
        raise ConfigError(f"eval_sets: {error}") from None


def expected_tool_calls(value: Any) -> list[ToolCall]:
    """From a list of names or of `{name, args}`, or its JSON. Unstated `args` are None. Raises ValueError."""
    items = json.loads(value) if isinstance(value, str) and value.lstrip().startswith(("[", "{")) else value
    calls = []
    for item in items if isinstance(items, list | tuple) else [items]:
        call = json.loads(item) if isinstance(item, str) and item.lstrip().startswith("{") else item
        call = {"name": call} if isinstance(call, str) else call
        call = {fold(key): part for key, part in call.items()} if isinstance(call, dict) else {}
        if not isinstance(call.get("name"), str) or not call["name"].strip():
            raise ValueError("expected a list of tool names, or of objects with `name` and `args`")
        args = next((call[key] for key in ("args", "arguments", "input", "parameters") if key in call), None)
        args = json.loads(args) if isinstance(args, str) else args
        if not isinstance(args, dict | None):
            raise ValueError(f"the args of {call['name']} must be an object")
        calls.append(ToolCall(name=call["name"].strip(), args=args))
    return calls


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if _FILE_NAME.search(file.name)
        and not any(name.startswith(("_", ".")) for name in file.relative_to(path).parts)
    ]
    if not files:
        raise ConfigError(f"{path} holds no file named *.evalset.json or *.test.json. Name any other by its own path.")
    return files


def _read(file: Path) -> Iterator[EvalCase]:
    document = parse_document(read_text(file, MAX_MIB), file, MAX_MIB)
    if isinstance(document.value, list):
        cure = "AgentEvaluator.migrate_eval_data_to_new_schema converts it"
        raise document.error((), f"this is ADK's old list format. {cure}")
    document = shape(document, _Set, ())
    eval_set = validated(_Set, document)
    lines: dict[str, int] = {}
    for case, node in zip(eval_set.eval_cases, document.value["eval_cases"].value, strict=True):
        named = node.value["eval_id"]
        if case.eval_id in lines:
            raise named.error((), f"the id {case.eval_id!r} is taken by the case on line {lines[case.eval_id]}")
        lines[case.eval_id] = named.line
        yield EvalCase(eval_set.eval_set_id, case.eval_id, _turns(case), case.conversation is None)


def _turns(case: _Case) -> list[tuple[str, Golden]]:
    def rubrics(own: tuple[_Rubric, ...] = ()) -> list[dict[str, Any]]:
        return [rubric.model_dump(exclude_none=True) for rubric in case.rubrics + own]

    if scenario := case.conversation_scenario:
        golden = Golden(case_id=case.eval_id, scenario=scenario.model_dump(exclude_none=True), rubrics=rubrics())
        return [(scenario.starting_prompt, golden)]
    return [
        (
            turn.user_content.text,
            Golden(
                case_id=case.eval_id,
                response=turn.final_response.text if turn.final_response else None,
                tool_calls=turn.intermediate_data.tool_calls if turn.intermediate_data else None,
                rubrics=rubrics(turn.rubrics),
            ),
        )
        for turn in case.conversation or ()
    ]
