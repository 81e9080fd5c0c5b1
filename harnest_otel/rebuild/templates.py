"""The fixed wording in which frameworks wrap the user's question, and ReAct models their tool calls and answers."""

import re

from harnest_otel.model import ToolCall
from harnest_otel.rebuild.messages import Message
from harnest_otel.rebuild.values import as_name, structured

_QUESTION = re.compile(
    r"\s?Current Task: (.+?)\n\nThis is the expected criteria"  # CrewAI
    r"|\[\[ ## \w+ ## \]\]\n(.+?)\n\n(?:\[\[ ## trajectory ## \]\]|Respond with )"  # DSPy
    r"|New task:\n(.+)",  # smolagents
    re.DOTALL,
)
_ANSWER = re.compile(r"\s*Thought: .*?\n(?:Final )?Answer: *(\S.*)", re.DOTALL)
_FIELDS = re.compile(r"\[\[ ## \w+ ## \]\]\n")
_ACTION = re.compile(r"^Action: *([^\n]{1,100})\n+Action Input: *", re.MULTILINE)
_OBSERVATION = "Observation:"


def bare_question(words: str) -> str:
    found = _QUESTION.match(words)
    return found[found.lastindex or 0] if found else words


def bare_answer(text: str) -> str:
    """Leaves out the thoughts of a ReAct or a reasoning model. DSPy's answer is the last field before `completed`."""
    if text.startswith("<think>"):
        return text.partition("</think>")[2].lstrip() or text
    if _FIELDS.match(text):
        return _FIELDS.split(text.removesuffix("[[ ## completed ## ]]"))[-1].strip() or text
    found = _ANSWER.match(text)
    return found[1] if found else text


def written_request(text: str | None) -> ToolCall | None:
    """The tool that a ReAct model asks for in words."""
    if not text or "Action Input:" not in text or "Answer:" in text or not (found := _ACTION.search(text)):
        return None
    arguments = text[found.end() :].partition(f"\n{_OBSERVATION}")[0].strip()
    return ToolCall(name=as_name(found[1].strip()) or "unknown", args=structured(arguments))


def observation(prompt: list[Message]) -> str | None:
    """The tool result with which a ReAct prompt ends. CrewAI may add a reminder of the format to it."""
    ending = ((prompt[-1].text if prompt else None) or "").partition("\nYou ONLY have access to")[0]
    _, found, result = ending.rpartition(_OBSERVATION)
    return result.strip().removesuffix("Thought:").strip() if found else None
