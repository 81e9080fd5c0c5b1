"""The parts of ADK's eval set format that goldens need. Keys may be spelt as freely as the config's."""

from functools import lru_cache
from typing import Any, ClassVar, Self, get_origin

from pydantic import BaseModel, ConfigDict, ValidationInfo, model_validator

from harnest_otel.config.shapes import without_none
from harnest_otel.config.spelling import nearest, spelt
from harnest_otel.model import Golden, ToolCall

WRITTEN_BY_ADK = "written by ADK"
"""The validation context in which no key is taken for a slip."""


class _Keys(BaseModel):
    # ADK adds keys from release to release.
    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)

    harmless: ClassVar[tuple[str, ...] | None] = None
    """Where this is set, any other key is refused when it stands in the place of what is expected."""

    @model_validator(mode="before")
    @classmethod
    def _respell(cls, values: Any, info: ValidationInfo) -> Any:
        if not isinstance(values, dict):
            return values
        return {
            name: [value] if is_list and not isinstance(value, list) else value
            for key, name, is_list in _fields_for(cls, tuple(values), info.context != WRITTEN_BY_ADK)
            if (value := values[key]) is not None
        }


@lru_cache(maxsize=1024)
def _fields_for(model: type[_Keys], keys: tuple[str, ...], strict: bool) -> list[tuple[str, str, bool]]:
    """Each key that is read, with its field and whether that holds a list. Raises ValueError for a slip."""
    fields = model.model_fields
    names = {key: name for key in keys if (name := spelt(key, fields))}
    absent = [name for name in fields if name not in names.values()]
    optional = [name for name in fields if not fields[name].is_required()]
    for key in keys if strict else ():
        if key in names:
            if list(names.values()).count(names[key]) > 1:
                raise ValueError(f"{names[key]}: duplicate key")
        elif meant := nearest(key, absent, cutoff=0.85):
            raise ValueError(f"unknown key `{key}`; did you mean `{meant}`?")
        # Under another name, what is expected would be read as expecting nothing, and that is scored.
        elif model.harmless and not spelt(key, model.harmless) and set(optional) <= set(absent):
            raise ValueError(f"unknown key `{key}`; did you mean `{optional[0]}`?")
    return [(key, name, get_origin(without_none(fields[name].annotation)) is tuple) for key, name in names.items()]


class _FunctionCall(_Keys):
    harmless = ("id", "partial_args", "will_continue")

    name: str
    args: dict[str, Any] | None = None


class _Part(_Keys):
    text: str | None = None
    thought: bool | None = None
    function_call: _FunctionCall | None = None


class _Content(_Keys):
    parts: tuple[_Part, ...] = ()

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if part.text and not part.thought)


class _InvocationEvent(_Keys):
    content: _Content | None = None


class _IntermediateData(_Keys):
    harmless = ("tool_responses", "intermediate_responses")

    tool_uses: tuple[_FunctionCall, ...] = ()
    invocation_events: tuple[_InvocationEvent, ...] = ()

    @property
    def tool_calls(self) -> list[ToolCall]:
        parts = [part for event in self.invocation_events if event.content for part in event.content.parts]
        calls = [*self.tool_uses, *(part.function_call for part in parts if part.function_call)]
        return [ToolCall(name=call.name, args=call.args or {}) for call in calls]


class _RubricContent(_Keys):
    text_property: str = ""


class _Rubric(_Keys):
    rubric_id: str
    rubric_content: _RubricContent
    description: str | None = None
    type: str | None = None


class _ExpectedTurn(_Keys):
    user_content: _Content
    final_response: _Content | None = None
    intermediate_data: _IntermediateData | None = None
    rubrics: tuple[_Rubric, ...] = ()


class _Scenario(_Keys):
    starting_prompt: str
    conversation_plan: str
    user_persona: Any = None


class _SessionInput(_Keys):
    user_id: str | None = None
    session_id: str | None = None


class CaseEntry(_Keys):
    eval_id: str
    conversation: tuple[_ExpectedTurn, ...] | None = None
    conversation_scenario: _Scenario | None = None
    session_input: _SessionInput = _SessionInput()
    rubrics: tuple[_Rubric, ...] = ()

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.conversation is None) == (self.conversation_scenario is None):
            raise ValueError("a case needs either a conversation or a conversationScenario")
        return self

    def turns(self) -> list[tuple[str, Golden]]:
        """The user's text and what is expected. A scenario has one turn, its starting prompt."""
        if scenario := self.conversation_scenario:
            stated = scenario.model_dump(exclude_none=True)
            return [(scenario.starting_prompt, Golden(case_id=self.eval_id, scenario=stated, rubrics=self._rubrics()))]
        return [(turn.user_content.text, self._golden(turn)) for turn in self.conversation or ()]

    def _golden(self, turn: _ExpectedTurn) -> Golden:
        return Golden(
            case_id=self.eval_id,
            response=turn.final_response.text if turn.final_response else None,
            tool_calls=turn.intermediate_data.tool_calls if turn.intermediate_data else None,
            rubrics=self._rubrics(turn.rubrics),
        )

    def _rubrics(self, of_turn: tuple[_Rubric, ...] = ()) -> list[dict[str, Any]]:
        return [rubric.model_dump(exclude_none=True) for rubric in self.rubrics + of_turn]


class EvalSetFile(_Keys):
    eval_set_id: str = ""
    eval_cases: tuple[CaseEntry, ...]
