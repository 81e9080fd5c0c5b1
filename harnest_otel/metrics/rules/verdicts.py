"""Turns the judge's word on one rule into an outcome. A breach counts only with a quote that is in the trace."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from harnest_otel.metrics import trajectory
from harnest_otel.metrics.rules.prompt import CANNOT_TELL, KEPT, NOT_APPLICABLE, OWN_INSTRUCTIONS
from harnest_otel.model import Evaluation, Failure, Invocation, Reason, Score, Skip, Verdict

_MAX_CHARACTERS = 1000
_MAX_PIECES = 8
_WORD = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]|[^\W_\u3040-\u9fff\uac00-\ud7af]+")
_ELLIPSIS = re.compile(r"\.\.\.|…")
_ESCAPE = re.compile(r"\\[nrt]")


def evaluation(rule: str, said: Mapping[str, Any], invocation: Invocation) -> Evaluation:
    reason, quote, instruction = ((said.get(key) or "")[:_MAX_CHARACTERS] for key in ("reason", "quote", "instruction"))
    if said["verdict"] == NOT_APPLICABLE:
        return Skip(Reason.NOT_APPLICABLE, reason or None)
    if said["verdict"] == CANNOT_TELL:
        return Skip(Reason.NO_CONTEXT, f"The judge could not tell from the trace. {reason}".strip())
    if said["verdict"] == KEPT:
        return Score(1.0, reason or None, (Verdict(kind="rubric", subject=rule, passed=True, label=KEPT),))
    if rule == OWN_INSTRUCTIONS:
        if not _holds([agent.instructions for agent in invocation.agents], instruction):
            return Failure(Reason.JUDGE_UNPARSEABLE, "The judge quoted an instruction that the agent does not have.")
        rule = instruction
    steps = trajectory.steps(invocation)
    # The quote is surer than the step's name, which judges miscount.
    named = str(said.get("step")).lower()
    step = next((name for name in sorted(steps, key=named.__ne__) if _holds(steps[name], quote)), None)
    if step is None:
        return Failure(Reason.JUDGE_UNPARSEABLE, "The judge found the rule broken, but its quote is not in this turn.")
    number = int(step.removeprefix("call ")) if step.startswith("call ") else None
    tool = invocation.tool_calls[number - 1].name if number else None
    verdict = Verdict(
        kind="rubric",
        subject=rule,
        passed=False,
        label=said["verdict"],
        rationale=reason or None,
        step=number,
        tool=tool,
        quote=quote,
    )
    where = f"step {number} ({tool})" if number else "the answer" if step == trajectory.ANSWER else "what it said"
    return Score(0.0, f"The agent broke “{rule}” in {where}: “{quote}”. {reason}".strip(), (verdict,))


def _holds(value: object, quote: str) -> bool:
    """Compares words alone, since judges drop Markdown, change spacing and shorten with an ellipsis."""
    text = _words(" ".join(_texts(value)))
    pieces = [piece for piece in map(_words, _ELLIPSIS.split(quote, _MAX_PIECES)) if piece.strip()]
    position = 0
    for piece in pieces:
        if (position := text.find(piece, position)) < 0:
            return False
        position += len(piece) - 1
    return bool(pieces)


def _words(text: str) -> str:
    return f" {' '.join(_WORD.findall(_ESCAPE.sub(' ', text).casefold()))} "


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield str(key)
            yield from _texts(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    else:
        yield "null" if value is None else str(value)
