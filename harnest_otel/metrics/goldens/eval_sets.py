"""Reads ADK eval set files, in snake_case or camelCase."""

import difflib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel, to_snake

from harnest_otel.model import ConfigError, Golden, ToolCall

_SUFFIXES = (".evalset.json", ".test.json")


@dataclass(slots=True, frozen=True)
class EvalCase:
    set_id: str
    case_id: str
    turns: list[tuple[str, Golden]]
    """The user's text and what is expected. A scenario has one turn, its starting prompt."""
    is_scenario: bool


class _Node(BaseModel):
    """ADK adds keys from release to release, so an unknown key is refused only if it is a slip for one we read."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)

    @model_validator(mode="before")
    @classmethod
    def _no_slips(cls, value: Any) -> Any:
        if isinstance(value, dict):
            keys = {to_snake(key): key for key in value}
            absent = cls.model_fields.keys() - keys.keys()
            for key in keys.keys() - cls.model_fields.keys():
                if meant := difflib.get_close_matches(key, absent, n=1, cutoff=0.85):
                    raise ValueError(f"unknown key {keys[key]!r}. Did you mean {to_camel(meant[0])}?")
        return value


class _Call(_Node):
    name: str
    args: dict[str, Any] | None = None


class _Part(_Node):
    text: str | None = None
    thought: bool | None = None
    function_call: _Call | None = None


class _Content(_Node):
    parts: list[_Part] | None = None

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts or () if part.text and not part.thought)


class _Event(_Node):
    content: _Content | None = None


class _Steps(_Node):
    tool_uses: list[_Call] = []
    invocation_events: list[_Event] = []

    @property
    def tool_calls(self) -> list[ToolCall]:
        parts = [part for event in self.invocation_events if event.content for part in event.content.parts or ()]
        calls = self.tool_uses + [part.function_call for part in parts if part.function_call]
        return [ToolCall(name=call.name, args=call.args or {}) for call in calls]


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
    rubrics: list[_Rubric] | None = None


class _Scenario(_Node):
    starting_prompt: str
    conversation_plan: str
    user_persona: Any = None


class _Case(_Node):
    eval_id: str
    conversation: list[_Turn] | None = None
    conversation_scenario: _Scenario | None = None
    rubrics: list[_Rubric] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.conversation is None) == (self.conversation_scenario is None):
            raise ValueError("a case needs either a conversation or a conversationScenario")
        return self


class _Set(_Node):
    eval_set_id: str = ""
    eval_cases: list[_Case]


def read_cases(paths: Iterable[Path]) -> list[EvalCase]:
    """Raises ConfigError, naming the file and the place in it."""
    files = dict.fromkeys(file.resolve() for path in paths for file in _files(Path(path)))
    return [case for file in files for case in _read(file)]


def expected_tool_calls(value: Any) -> list[ToolCall]:
    """From a list of names or of `{name, args}`, or its JSON. Unstated `args` are None. Raises ValueError."""
    items = json.loads(value) if isinstance(value, str) and value.lstrip().startswith(("[", "{")) else value
    calls = []
    for item in items if isinstance(items, list | tuple) else [items]:
        call = json.loads(item) if isinstance(item, str) and item.lstrip().startswith("{") else item
        call = {"name": call} if isinstance(call, str) else call
        if not isinstance(call, dict) or not isinstance(call.get("name"), str) or not call["name"].strip():
            raise ValueError("expected a list of tool names, or of objects with `name` and `args`")
        args = call.get("args", call.get("arguments", call.get("input")))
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
        if file.name.lower().endswith(_SUFFIXES)
        and not any(name.startswith(("_", ".")) for name in file.relative_to(path).parts)
    ]
    if not files:
        raise ConfigError(f"eval_sets: {path} holds no file named *{' or *'.join(_SUFFIXES)}.")
    return files


def _read(file: Path) -> Iterator[EvalCase]:
    try:
        document = json.loads(file.read_bytes())
        if isinstance(document, list):
            raise ValueError(
                "this is ADK's old list format. AgentEvaluator.migrate_eval_data_to_new_schema converts it"
            )
        eval_set = _Set.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "top level"
        raise ConfigError(f"eval_sets: {file}: {place}: {first['msg'].removeprefix('Value error, ')}") from None
    except OSError as error:
        raise ConfigError(f"eval_sets: {file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"eval_sets: {file}: {error}") from None
    seen = set()
    for case in eval_set.eval_cases:
        if case.eval_id in seen:
            raise ConfigError(f"eval_sets: {file}: two cases have the id {case.eval_id!r}.")
        seen.add(case.eval_id)
        yield EvalCase(eval_set.eval_set_id, case.eval_id, _turns(case), case.conversation is None)


def _turns(case: _Case) -> list[tuple[str, Golden]]:
    def rubrics(own: list[_Rubric] | None) -> list[dict[str, Any]]:
        return [rubric.model_dump(exclude_none=True) for rubric in [*(case.rubrics or ()), *(own or ())]]

    if scenario := case.conversation_scenario:
        golden = Golden(case_id=case.eval_id, scenario=scenario.model_dump(exclude_none=True), rubrics=rubrics(None))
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
