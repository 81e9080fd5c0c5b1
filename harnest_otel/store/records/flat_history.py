"""Release 1 stored earlier turns as lines such as `user: Hello`. This reads them back as structure."""

from dataclasses import dataclass, field

import msgspec

from harnest_otel.model import EarlierTurn, Invocation, ToolCall

_MAX_LINES = 40
_MAX_CHARACTERS = 32_000
"""Release 1's limits. A history that reached one of them may have lost its start."""


@dataclass(slots=True)
class _FlatHistory:
    history: list[str] = field(default_factory=list)
    earlier_user_texts: list[str] = field(default_factory=list)


@dataclass(slots=True)
class _FlatBody:
    invocation: _FlatHistory


_decode = msgspec.json.Decoder(_FlatBody).decode


def restore_earlier_turns(invocation: Invocation, body: bytes) -> None:
    """Fills in the invocation's earlier turns from the JSON that it was decoded from, if release 1 wrote that."""
    if invocation.earlier_turns or b'"history":["' not in body:
        return
    flat = _decode(body).invocation
    # The user's texts had a limit of their own, so they may reach further back than the lines do.
    asked = flat.earlier_user_texts
    older = max(0, len(asked) - sum(line.startswith("user: ") for line in flat.history))
    turns = [EarlierTurn(), *(EarlierTurn(user_text=text) for text in asked[:older])]
    whole_texts = iter(asked[older:])
    for line in flat.history:
        role, _, text = line.partition(": ")
        if role == "user":
            turns.append(EarlierTurn(user_text=next(whole_texts, text)))
        elif role == "tool":
            turns[-1].tool_calls.append(ToolCall(name="", result=text))
        elif role == "prompt":
            invocation.rewritten_prompts.append(text)
        else:
            turns[-1].responses.append(text if role == "assistant" else line)
    invocation.earlier_turns = [turn for turn in turns if turn != EarlierTurn()]
    invocation.earlier_turns_cut |= len(flat.history) >= _MAX_LINES or sum(map(len, flat.history)) >= _MAX_CHARACTERS
