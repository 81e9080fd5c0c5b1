"""Turns what an evaluator returned, and what its judge said, into a score with its evidence.

ADK drops the judge's reasons, and some releases score whatever part of a reply they could parse. So each reader
checks that the replies were whole.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import mean
from typing import TYPE_CHECKING

from harnest_otel.model import Case, Evaluation, Failure, Reason, Score, ToolCall, Verdict

# `inspect` reads the table of known metrics, which names these readers, and must not load ADK.
if TYPE_CHECKING:
    from google.adk.evaluation.eval_rubrics import RubricScore
    from google.adk.evaluation.evaluator import EvaluationResult

UNREADABLE = Failure(Reason.JUDGE_UNPARSEABLE, "The judge's reply is not in the form that the metric asks for.")

SENTENCE_MARKERS = ("**Response Begin**", "**Sentences Begin**", "<sentence>", "label:")
"""What `sentences` expects to find in ADK's prompts."""

_GROUNDED = ("supported", "not_applicable")
_UNGROUNDED = ("unsupported", "contradictory", "disputed")
_SENTENCE = re.compile(r"<sentence>(.*?)</sentence>", re.DOTALL)
_FIELD = re.compile(r"(sentence|label|rationale|supporting_excerpt|contradicting_excerpt):", re.IGNORECASE)
_CLEAR_VERDICT = re.compile(r"""[\s*_`'"\[(]*(yes|no)(?![^\W_])(?!\s*[|/])""", re.IGNORECASE)
_IS_VALID = re.compile(
    r'"is_valid":[\s\["]*(true|false|valid|invalid|almost|partially([ _]valid)?)[\s\]"]*[,\n}]', re.IGNORECASE
)
_SHOWN = 3


@dataclass(slots=True, frozen=True)
class Exchange:
    prompt: str
    reply: str


@dataclass(slots=True, frozen=True)
class AdkScore:
    """An evaluator's result, which has a score, and how it came about."""

    case: Case
    score: float
    result: "EvaluationResult"
    exchanges: Sequence[Exchange] = ()
    rubrics: Mapping[str, str] | None = None
    """The text of each rubric that the judge was asked about, by id."""

    @property
    def rubric_scores(self) -> list["RubricScore"]:
        turns = self.result.per_invocation_results
        return (turns[-1].rubric_scores if turns else None) or self.result.overall_rubric_scores or []


Reader = Callable[[AdkScore], Evaluation]


def without_unclear_verdicts(reply: str) -> str:
    """ADK 2.8 reads `[yes|no]` as yes and `not sure` as no. Later releases leave such a sample out of the vote."""
    clear = all(_CLEAR_VERDICT.match(verdict) for verdict in re.findall(r"(?<=Verdict: ).*", reply))
    return reply if clear else "No clear verdict."


def plain(finding: AdkScore) -> Evaluation:
    notes = [score.rationale for score in finding.rubric_scores if score.score is None and score.rationale]
    verdicts = _rubric_verdicts(finding)
    return Score(finding.score, " ".join(notes) or _summary(verdicts, "rubrics are met"), verdicts)


def trajectory(finding: AdkScore) -> Evaluation:
    golden = finding.case.golden
    if finding.score >= 1 or golden is None:
        return Score(finding.score)
    expected, actual = _calls(golden.tool_calls or ()), _calls(finding.case.invocation.tool_calls)
    return Score(finding.score, f"Expected {expected}. The agent called {actual}.")


def rubrics(finding: AdkScore) -> Evaluation:
    verdicts = _rubric_verdicts(finding)
    if missing := (finding.rubrics or {}).keys() - {verdict.label for verdict in verdicts}:
        return Failure(Reason.JUDGE_UNPARSEABLE, f"The judge gave no verdict on {', '.join(sorted(missing))}.")
    return Score(finding.score, _summary(verdicts, "rubrics are met"), verdicts)


def match(finding: AdkScore) -> Evaluation:
    label = "valid|true" if finding.score else "invalid|false|almost|partially"
    for exchange in finding.exchanges:
        agrees = re.search(rf'"is_the_agent_response_valid":[\s\["]*({label})', exchange.reply, re.IGNORECASE)
        reasoning = re.search(r'"reasoning":[\s\[]*("(?:[^"\\]|\\.)*")', exchange.reply)
        if agrees and reasoning:
            with suppress(ValueError):
                return Score(finding.score, json.loads(reasoning[1], strict=False))
    return Score(finding.score)


def simulator(finding: AdkScore) -> Evaluation:
    answered = {exchange.prompt for exchange in finding.exchanges if _IS_VALID.search(exchange.reply)}
    turns = finding.result.per_invocation_results
    if any(exchange.prompt not in answered for exchange in finding.exchanges) or any(t.score is None for t in turns):
        return UNREADABLE
    strayed = [str(number) for number, turn in enumerate(turns, start=1) if not turn.score]
    return Score(finding.score, f"Turns that stray from the plan: {', '.join(strayed)}." if strayed else None)


def sentences(finding: AdkScore) -> Evaluation:
    """Each response is first split into sentences, and these are then labelled."""
    responses: list[list[Verdict]] = []
    splits = 0
    for exchange in finding.exchanges:
        _, labelling, asked = exchange.prompt.rpartition("**Sentences Begin**")
        if not labelling:
            splits += 1
            if _copies_the_example(exchange):
                return Failure(Reason.JUDGE_UNPARSEABLE, "The judge repeated the prompt's example.")
        elif labelled := _labelled(_SENTENCE.findall(asked), exchange.reply):
            responses.append(labelled)
    if not responses or len(responses) != splits:
        return UNREADABLE
    if not math.isclose(finding.score, mean(mean(bool(v.passed) for v in response) for response in responses)):
        return UNREADABLE
    verdicts = tuple(verdict for response in responses for verdict in response)
    return Score(finding.score, _summary(verdicts, "sentences are supported or make no claim"), verdicts)


def _copies_the_example(exchange: Exchange) -> bool:
    template, _, response = exchange.prompt.rpartition("**Response Begin**")
    examples = set(_SENTENCE.findall(template))
    return any(sentence in examples and sentence not in response for sentence in _SENTENCE.findall(exchange.reply))


def _labelled(asked: Sequence[str], reply: str) -> list[Verdict]:
    """Returns nothing unless every sentence comes back, in order, with a known label."""
    blocks: list[dict[str, str]] = []
    name = ""
    for line in reply.splitlines():
        # The first field may follow a preamble on its line.
        if found := _FIELD.match(line) or (not blocks and re.search(r"(sentence):", line, re.IGNORECASE)):
            name, line = found[1].lower(), line[found.end() :]
            if name == "sentence":
                blocks.append({})
        if blocks:
            blocks[-1][name] = f"{blocks[-1].get(name, '')}\n{line}".strip()
    if len(blocks) != len(asked):
        return []
    verdicts = []
    for sentence, block in zip(asked, blocks, strict=True):
        label = block.get("label", "").strip("` ").lower()
        if label not in _GROUNDED + _UNGROUNDED or not _gist(block["sentence"]).endswith(_gist(sentence)):
            return []
        passed, rationale = label in _GROUNDED, block.get("rationale")
        verdicts.append(Verdict(kind="sentence", subject=sentence, passed=passed, label=label, rationale=rationale))
    return verdicts


def _gist(sentence: str) -> str:
    return re.sub(r"</?sentence>|\W", "", sentence.lower())


def _rubric_verdicts(finding: AdkScore) -> tuple[Verdict, ...]:
    return tuple(
        Verdict(
            kind="rubric",
            subject=(finding.rubrics or {}).get(score.rubric_id, score.rubric_id),
            passed=score.score >= 1,
            label=score.rubric_id,
            rationale=score.rationale,
        )
        for score in finding.rubric_scores
        if score.score is not None
    )


def _summary(verdicts: Sequence[Verdict], claim: str) -> str | None:
    failed = [verdict for verdict in verdicts if not verdict.passed]
    reasons = [
        f"{(verdict.label or '').capitalize() if verdict.kind == 'sentence' else 'Not met'}: "
        f"“{verdict.subject}” {verdict.rationale or ''}"
        for verdict in failed[:_SHOWN]
    ]
    count = f"{len(verdicts) - len(failed)} of {len(verdicts)} {claim}."
    return " ".join([*map(str.strip, reasons), count]) if verdicts else None


def _calls(calls: Iterable[ToolCall]) -> str:
    shown = [
        call.name
        if call.args is None
        else f"{call.name}({json.dumps(call.args, ensure_ascii=False, default=str):.200})"
        for call in calls
    ]
    return ", ".join(shown[:20]) + (f" and {len(shown) - 20} more" if len(shown) > 20 else "") or "no tool"
