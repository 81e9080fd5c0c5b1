"""How much of the answer its evidence supports, by words and numbers."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice

from harnest_otel.metrics.screens.grounding.claims import Sentence, read_answer
from harnest_otel.metrics.screens.screen import MAX_VERDICTS, Screen, shortened
from harnest_otel.model import Backend, Category, Evaluation, Invocation, MetricInfo, Need, Reason, Score, Skip, Verdict

# A logistic regression on labelled answers, rounded. `benchmarks/screens.py` fits it again and cross-validates it.
WEIGHTS = {
    "worst_sentence": 2.5,
    "all_words": 3.1,
    "reworded": 3.0,
    "numbers": 1.8,
    "names": 0.7,
    "null_fields": 1.1,
    "false_fields": 2.3,
    "about_itself": 1.5,
}
_SCALE = 5.0
"""Spreads scores over 0 to 1. It changes no ranking."""
_SLACK = 3
"""Added to a count of words, so that one new word in a short sentence is not all of it."""
_POOR_SHARE = 0.4
_MAX_QUOTED = 1000
_MAX_NAMED = 12


def signals(sentences: Sequence[Sentence]) -> dict[str, float]:
    new = sum(len(sentence.new_words) for sentence in sentences)
    return {
        "worst_sentence": max((sentence.unsupported_share(_SLACK) for sentence in sentences), default=0),
        "all_words": new / (new + sum(sentence.supported for sentence in sentences) + _SLACK),
        "reworded": max((sentence.reworded for sentence in sentences), default=0),
        "numbers": _up_to_two(sentence.new_numbers for sentence in sentences),
        "names": _up_to_two(sentence.new_names for sentence in sentences),
        "null_fields": _up_to_two(sentence.null_fields for sentence in sentences),
        "false_fields": _up_to_two(sentence.false_fields for sentence in sentences),
        "about_itself": any(sentence.about_itself for sentence in sentences),
    }


def _up_to_two(groups: Iterable[list[str]]) -> int:
    return min(2, len(set().union(*groups)))


def _risk(sentences: Sequence[Sentence]) -> float:
    return sum(WEIGHTS[name] * value for name, value in signals(sentences).items())


def _is_poor(sentence: Sentence) -> bool:
    marked = sentence.new_numbers or sentence.new_names or sentence.null_fields or sentence.false_fields
    return bool(marked) or sentence.unsupported_share(_SLACK) >= _POOR_SHARE


def _described(sentences: Sequence[Sentence]) -> str | None:
    names = [name for sentence in sentences for name in sentence.new_names]
    named = {name.lower() for name in names}
    others = [word for sentence in sentences for word in sentence.new_words if word not in named]
    parts = [
        _listed("Unsupported numbers", [number for sentence in sentences for number in sentence.new_numbers]),
        _listed("Unsupported words", names + others),
        _listed("False in the evidence", [word for sentence in sentences for word in sentence.false_fields]),
    ]
    if any(sentence.about_itself for sentence in sentences):
        parts.append("The agent speaks of itself, and no tool ran.")
    if not any(parts) and any(sentence.reworded for sentence in sentences):
        return "The evidence has every word, but not in this order."
    return " ".join(filter(None, parts)) or None


def _listed(title: str, items: list[str]) -> str | None:
    distinct = dict.fromkeys(items)
    more = f" and {len(distinct) - _MAX_NAMED} more" if len(distinct) > _MAX_NAMED else ""
    shown = ", ".join(shortened(item, 40) for item in islice(distinct, _MAX_NAMED))
    return f"{title}: {shown}{more}." if items else None


def _score(invocation: Invocation) -> Evaluation:
    sentences = read_answer(invocation)
    compared = any(each.supported or each.new_words or each.has_figures or each.new_numbers for each in sentences)
    if not compared and any(sentence.translated for sentence in sentences):
        return Skip(Reason.NOT_APPLICABLE, "The answer and its evidence are in different scripts.")
    poor = [sentence for sentence in sentences if _is_poor(sentence)]
    if len(poor) > 1:
        poor.sort(key=lambda sentence: -_risk([sentence]))
    verdicts = (
        Verdict(
            kind="sentence",
            subject=sentence.text[:_MAX_QUOTED],
            passed=False,
            label="unsupported",
            rationale=_described([sentence]),
        )
        for sentence in poor
        if sentence.text
    )
    worst_first = [*poor, *(sentence for sentence in sentences if not _is_poor(sentence))]
    return Score(math.exp(-_risk(sentences) / _SCALE), _described(worst_first), tuple(islice(verdicts, MAX_VERDICTS)))


SCREEN = Screen(
    MetricInfo(
        name="groundedness",
        source="screen",
        description="How much of the answer's words and numbers the question, instructions, tool results and "
        "retrieved context support. It ranks traces and is no verdict.",
        needs=(Need.RESPONSE, Need.EVIDENCE),
        backend=Backend.SCREEN,
        category=Category.HALLUCINATION,
    ),
    _score,
    quotes=True,
)
