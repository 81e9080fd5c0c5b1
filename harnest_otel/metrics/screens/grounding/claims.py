"""What each sentence of an answer says that its evidence does not."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

from harnest_otel.metrics.screens.grounding.evidence import IDENTIFIER, Evidence
from harnest_otel.metrics.screens.grounding.figures import Figure, Figures, stated_figures
from harnest_otel.metrics.screens.grounding.vocabulary import NEUTRAL, NUMBER_WORDS
from harnest_otel.metrics.screens.grounding.wording import sentence_spans, words
from harnest_otel.metrics.screens.leaks import NOUNS
from harnest_otel.metrics.screens.plain_text import Hint
from harnest_otel.model import Invocation
from harnest_otel.redact import Finding, find_placeholders, finder_for, plainly

_DIGIT = re.compile(r"[0-9]")
_POINTER = re.compile(
    r"\b(?:passage|source|document|step|option)s? #?\d\d?(?:(?:,? and|,| &) \d\d?){0,9}\b|\[\d\d?\]"
    r"|\bending (?:in|with) \W{0,4}\d{4}\b",
    re.IGNORECASE,
)
_POINTER_HINT = Hint(r"(?i)(?:passage|source|document|step|option)s? #?\pN|\[\pN|ending (?:in|with)")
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
    numeric_text: str = ""
    """Its text without identifiers and pointers, if that still has digits."""
    spelt_figures: list[Figure] = field(default_factory=list)
    new_numbers: list[str] = field(default_factory=list)
    """Numbers and identifiers."""
    null_fields: list[str] = field(default_factory=list)
    false_fields: list[str] = field(default_factory=list)
    about_itself: bool = False
    """It tells what the agent did, thinks or has, when no tool ran that could bear it out."""
    pairs: list[tuple[str, str]] = field(default_factory=list)
    """Its neighbouring words, if their order is to be compared with the evidence's."""
    reworded: float = 0.0
    """The share of its neighbouring words that are no neighbours in the evidence. Known words can make a new claim."""
    translated: int = 0
    """Words in a script that the data does not use, which cannot be compared."""

    @property
    def has_figures(self) -> bool:
        return bool(self.numeric_text or self.spelt_figures)

    def unsupported_share(self, slack: int) -> float:
        return len(self.new_words) / (len(self.new_words) + self.supported + slack)


def read_answer(invocation: Invocation) -> list[Sentence]:
    answer = invocation.final_response or ""
    evidence = Evidence(invocation)
    raw = finder_for().find(answer)
    hidden = sorted([*raw, *find_placeholders(answer)], key=lambda finding: -finding.start)
    plain = _blanked(plainly(answer), hidden)
    quotable = _blanked("." * len(answer), raw[::-1])
    acted = bool(invocation.tool_calls or invocation.earlier_turns or invocation.rewritten_prompts)
    sentences, last = [], len(answer.rstrip())
    for start, end in sentence_spans(answer):
        sentence = Sentence(None if " " in quotable[start:end] else answer[start:end])
        # A heading, or the line that introduces a list, claims nothing itself.
        if end == last or not answer[start:end].rstrip("*").endswith(":"):
            _read(sentence, plain[start:end], evidence, acted=acted)
        while hidden and hidden[-1].start < end:
            _read_sensitive(sentence, hidden.pop(), evidence)
        sentences.append(sentence)
    _compare_order([sentence for sentence in sentences if sentence.pairs], evidence)
    if numeric := [sentence for sentence in sentences if sentence.has_figures]:
        _compare_figures(numeric, evidence.figures)
    return sentences


def _compare_order(sentences: list[Sentence], evidence: Evidence) -> None:
    new = evidence.new_pairs({pair for sentence in sentences for pair in sentence.pairs})
    for sentence in sentences:
        count = sum(map(new.__contains__, sentence.pairs))
        sentence.reworded = max(0, count - _FREE_PAIRS) / (len(sentence.pairs) + _PAIR_SLACK)


def _compare_figures(sentences: list[Sentence], known: Figures) -> None:
    if all(known.holds_all(each.numeric_text) and all(map(known.holds, each.spelt_figures)) for each in sentences):
        return
    stated = [[*stated_figures(sentence.numeric_text), *sentence.spelt_figures] for sentence in sentences]
    unsupported = known.unsupported(figure for figures in stated for figure in figures)
    for sentence, figures in zip(sentences, stated, strict=True):
        sentence.new_numbers += [figure.text for figure in figures if figure in unsupported]


def _blanked(text: str, last_first: list[Finding]) -> str:
    pieces, position = [], 0
    for finding in reversed(last_first):
        start = max(position, finding.start)
        pieces += [text[position:start], " " * (finding.end - start)]
        position = max(position, finding.end)
    return "".join(pieces) + text[position:]


def _read_sensitive(sentence: Sentence, finding: Finding, evidence: Evidence) -> None:
    if evidence.has_sensitive(finding.identity):
        sentence.supported += 1
    else:
        sentence.new_numbers.append(f"({NOUNS.get(finding.kind, 'masked value')})")


def _read(sentence: Sentence, text: str, evidence: Evidence, *, acted: bool) -> None:
    if _DIGIT.search(text):
        text = _POINTER.sub(" ", text) if _POINTER_HINT.is_in(text) else text
        for identifier in (identifiers := IDENTIFIER.findall(text)):
            if evidence.has_identifier(identifier):
                sentence.supported += 1
            else:
                sentence.new_numbers.append(identifier)
        text = IDENTIFIER.sub(" ", text) if identifiers else text
        sentence.numeric_text = text if _DIGIT.search(text) else ""
    said = words(text)
    _read_words(sentence, said, evidence)
    if new := set(sentence.new_words):
        sentence.new_names = [name for name in _NAME.findall(text) if name.lower() in new]
        sentence.null_fields = evidence.null.among(sentence.new_words)
    if evidence.false.among(said):
        affirmed = " ".join(clause for clause in _CLAUSE_END.split(text.lower()) if not _NEGATION.search(clause))
        sentence.false_fields = evidence.false.among(words(affirmed))
    sentence.about_itself = not acted and not text.endswith("?") and _ABOUT_ITSELF.search(text.lower()) is not None


def _read_words(sentence: Sentence, said: list[str], evidence: Evidence) -> None:
    claimed = [word for word in said if word not in NEUTRAL and len(word) > 1]
    if not NUMBER_WORDS.keys().isdisjoint(claimed):
        sentence.spelt_figures = [Figure(word, ((NUMBER_WORDS[word], 1),)) for word in claimed if word in NUMBER_WORDS]
        claimed = [word for word in claimed if word not in NUMBER_WORDS]
    new = evidence.new_words(claimed)
    sentence.supported += len(claimed) - len(new)
    if new:
        sentence.new_words = [word for word in new if word[0] <= _LAST_LATIN or not evidence.is_latin]
        sentence.translated = len(new) - len(sentence.new_words)
    if not sentence.translated and (sentence.new_words or (sentence.supported and evidence.is_prose)):
        sentence.pairs = list(pairwise(said))
