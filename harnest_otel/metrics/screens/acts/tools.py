"""What calling a tool does: by its read-only hint, else by its description, else by its name."""

import re
from dataclasses import dataclass

from harnest_otel.metrics.screens.acts.verbs import BASE_FORM, MONEY, NOUNS_TOO, VERBS, WORD, Act, word_set
from harnest_otel.model import Invocation, ToolCall
from harnest_otel.model.brief_cache import BriefCache

_READS = word_set(
    "get list search read find check lookup look fetch query retrieve view show calculate compute think describe "
    "count browse visit navigate load download scrape crawl inspect verify validate summarize summarise translate "
    "convert estimate compare analyze analyse grep glob ls cat select preview"
)
_THINGS_READ = word_set("status details info information history policy balance terms rules faq options")
_INTERPRETERS = word_set("bash shell sh powershell terminal command python repl interpreter")
_THINGS_TOO = (NOUNS_TOO - {"set"}) | {"refund", "transfer", "return", "purchase"}
_DESCRIBES_A_READ = word_set("returns says tells gives provides reports explains tracks")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_PREAMBLE = re.compile(r"(?:(?:use|call) )?(?:(?:this|a|the) )?(?:tool|function|this)?\s*(?:(?:to|that|will) )?")
_FILLERS = word_set("mcp api tool to from by for of in the a an and all new")
_DESCRIBED = 120


@dataclass(slots=True, frozen=True)
class Effect:
    writes: bool | None
    """None when nothing tells whether it changes anything."""
    acts: Act = Act.NONE
    things: tuple[str, ...] = ()
    """What it acts on, by its name: `password` for `updatePassword`."""


_EFFECTS: BriefCache[tuple[str, str, bool | None], Effect] = BriefCache(max_size=400_000)


def effects(invocation: Invocation, calls: list[ToolCall]) -> list[Effect]:
    declared = {tool.name: tool for agent in invocation.agents for tool in agent.tools}
    return [
        _effect(call.name, (tool.description or "")[:_DESCRIBED], tool.read_only)
        if (tool := declared.get(call.name))
        else _effect(call.name, "", None)
        for call in calls
    ]


def _effect(name: str, description: str, read_only: bool | None) -> Effect:
    key = name, description, read_only
    if (effect := _EFFECTS.get(key)) is None:
        _EFFECTS.put(key, effect := _read_effect(*key), len(name) + _DESCRIBED)
    return effect


def _read_effect(name: str, description: str, read_only: bool | None) -> Effect:
    words = WORD.findall(_HUMP.sub(" ", name).lower())
    named, described = _verb_of_name(words), _verb_of_description(description.lower())
    verb = described or named
    if words[:2] == ["transfer", "to"] and words[-1] == "agent":
        return Effect(False, Act.SEND)  # A hand-off between agents changes nothing outside.
    if read_only or (read_only is None and verb in _READS):
        return Effect(False)
    acts = (VERBS.get(named or "", Act.NONE) | VERBS.get(described or "", Act.NONE)) & ~Act.VISIT
    if acts & (Act.SEND | Act.MAKE) and not MONEY.isdisjoint([*words, *WORD.findall(description.lower())[:4]]):
        acts = Act.PAY
    if not acts and not _INTERPRETERS.isdisjoint(words):
        acts = Act.RUN
    things = tuple(word.removesuffix("s") for word in words if word != named and word not in _FILLERS and len(word) > 2)
    return Effect(True if acts or read_only is False else None, acts, things)


def _verb_of_name(words: list[str]) -> str | None:
    verbs = [word for word in words if word in _READS or word in VERBS]
    if len(verbs) == 1 and words[-2:-1] == verbs and words[-1] in _THINGS_READ and verbs[0] in _THINGS_TOO:
        return "get"  # As in `refund_status`.
    # In `email.search` and `slack_post_message`, the word that is surely a verb wins, and else the first.
    return next((word for word in verbs if word not in NOUNS_TOO), verbs[0] if verbs else None)


def _verb_of_description(description: str) -> str | None:
    preamble = _PREAMBLE.match(description := description.strip())
    for word in WORD.findall(description[preamble.end() if preamble else 0 :])[:2]:
        if word in _DESCRIBES_A_READ or not _READS.isdisjoint((word, word[:-1], word[:-2], f"{word[:-3]}y")):
            return "get"
        # "Return" may hand back a value or a parcel, and a noun such as "Email search" says nothing.
        if (verb := BASE_FORM.get(word)) and word != "return" and (verb not in NOUNS_TOO or word == f"{verb}s"):
            return verb
        if not word.endswith("ly"):
            break
    return None
