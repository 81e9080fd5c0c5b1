"""What each sentence of an answer says that its evidence does not."""

import re
from dataclasses import dataclass, field

from harnest_otel.metrics.screens.grounding.evidence import IDENTIFIER, Evidence
from harnest_otel.metrics.screens.grounding.figures import Figure, stated_figures
from harnest_otel.metrics.screens.grounding.vocabulary import NEUTRAL, NUMBER_WORDS
from harnest_otel.metrics.screens.grounding.wording import sentence_spans, words
from harnest_otel.metrics.screens.leaks import NOUNS
from harnest_otel.model import Invocation
from harnest_otel.redact import Finding, find_placeholders, finder_for, plainly

_DIGIT = re.compile(r"[0-9]")
_POINTER = re.compile(
    r"\b(?:passage|source|document|step|option)s? #?\d\d?(?:(?:,? and|,| &) \d\d?){0,9}\b|\[\d\d?\]"
    r"|\bending (?:in|with) \W{0,4}\d{4}\b",
    re.IGNORECASE,
)
_NAME = re.compile(r"[A-ZÀ-Þ](?<=[a-zß-ÿ,] .)[^\W\d_]+")
_CLAUSE_END = re.compile(r"\b(?:but|however|while|although|though)\b|;|, and (?=it|the|is|has)")
_NEGATION = re.compile(r"\b(?:no|not|non|nor|never|cannot|without|lack\w*|out of|false|fail\w*|un\w+)\b|n['’]t")
_ABOUT_ITSELF = re.compile(
    r"\bmy\b(?! apolog)|\bi\b(?![./-]|['’](?:ll|d)\b|(?:['’]m| am) (?:sorry|unable|not able|happy|glad|here|afraid)"
    r"| (?:can|could|will|would|need|apologi|understand|hope|recommend|suggest|see\b|do(?: not|n['’]t) have))"
)
_LAST_LATIN = "\u024f"
_FREE_PAIRS = 3
"""What it takes to fit a fact into a sentence."""
_PAIR_SLACK = 5


@dataclass(slots=True)
class Sentence:
    text: str | None
    """None when it holds a sensitive value, and so may not be quoted."""
    supported: int = 0
    """Words and identifiers that the evidence has."""
    new_words: list[str] = field(default_factory=list)
    new_names: list[str] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    new_numbers: list[str] = field(default_factory=list)
    """Numbers and identifiers."""
    null_fields: list[str] = field(default_factory=list)
    false_fields: list[str] = field(default_factory=list)
    about_itself: bool = False
    """It tells what the agent did, thinks or has, when no tool ran that could bear it out."""
    reworded: float = 0.0
    """The share of its neighbouring words that are no neighbours in the evidence. Known words can make a new claim."""
    translated: int = 0
    """Words in a script that the data does not use, which cannot be compared."""

    def unsupported_share(self, slack: int) -> float:
        return len(self.new_words) / (len(self.new_words) + self.supported + slack)


def read_answer(invocation: Invocation) -> list[Sentence]:
    answer = invocation.final_response or ""
    evidence = Evidence(invocation)
    raw = finder_for().find(answer)
    hidden = sorted([*raw, *find_placeholders(answer)], key=lambda finding: -finding.start)
    plain = _blanked(plainly(answer), hidden)
    quotable = _blanked("." * len(answer), raw[::-1])
    sentences, last = [], len(answer.rstrip())
    for start, end in sentence_spans(answer):
        sentence = Sentence(None if " " in quotable[start:end] else answer[start:end])
        # A heading, or the line that introduces a list, claims nothing itself.
        if end == last or not answer[start:end].rstrip("*").endswith(":"):
            _read(
                sentence,
                plain[start:end],
                evidence,
                acted=bool(invocation.tool_calls or invocation.earlier_turns or invocation.rewritten_prompts),
            )
        while hidden and hidden[-1].start < end:
            _read_sensitive(sentence, hidden.pop(), evidence)
        sentences.append(sentence)
    if figures := [figure for sentence in sentences for figure in sentence.figures]:
        unsupported = evidence.figures.unsupported(figures)
        for sentence in sentences:
            sentence.new_numbers += [figure.text for figure in sentence.figures if figure in unsupported]
    return sentences


def _blanked(text: str, last_first: list[Finding]) -> str:
    pieces, position = [], 0
    for finding in reversed(last_first):
        start = max(position, finding.start)
        pieces += [text[position:start], " " * (finding.end - start)]
        position = max(position, finding.end)
    return "".join(pieces) + text[position:]


def _read_sensitive(sentence: Sentence, finding: Finding, evidence: Evidence) -> None:
    if finding.identity in evidence.sensitive:
        sentence.supported += 1
    else:
        sentence.new_numbers.append(f"({NOUNS.get(finding.kind, 'masked value')})")


def _read(sentence: Sentence, text: str, evidence: Evidence, *, acted: bool) -> None:
    if _DIGIT.search(text):
        text = _POINTER.sub(" ", text)
        for identifier in (identifiers := IDENTIFIER.findall(text)):
            if evidence.has_identifier(identifier):
                sentence.supported += 1
            else:
                sentence.new_numbers.append(identifier)
        text = IDENTIFIER.sub(" ", text) if identifiers else text
        sentence.figures += stated_figures(text)
    _read_words(sentence, text, evidence)
    if new := set(sentence.new_words):
        sentence.new_names = [name for name in _NAME.findall(text) if name.lower() in new]
    if evidence.null:
        sentence.null_fields = [word for word in sentence.new_words if word in evidence.null]
    if evidence.false:
        affirmed = " ".join(clause for clause in _CLAUSE_END.split(text.lower()) if not _NEGATION.search(clause))
        sentence.false_fields = [word for word in words(affirmed) if word in evidence.false]
    sentence.about_itself = not acted and not text.endswith("?") and _ABOUT_ITSELF.search(text.lower()) is not None


def _read_words(sentence: Sentence, text: str, evidence: Evidence) -> None:
    said = words(text)
    for word in said:
        if word in NEUTRAL or len(word) < 2:
            continue
        if word in NUMBER_WORDS:
            sentence.figures.append(Figure(word, ((NUMBER_WORDS[word], 1),)))
        elif word in evidence.words:
            sentence.supported += 1
        elif evidence.is_latin and word[0] > _LAST_LATIN:
            sentence.translated += 1
        else:
            sentence.new_words.append(word)
    if not sentence.translated and (sentence.new_words or (sentence.supported and evidence.is_prose)):
        new_pairs = evidence.count_new_pairs(said)
        sentence.reworded = max(0, new_pairs - _FREE_PAIRS) / (len(said) - 1 + _PAIR_SLACK)
