"""Separates a judge's verdict from the thinking that some servers leave in the reply's text."""

import re

_NAMES = "think|thinking|thought|reasoning"
# The last two are Mistral's markers, and the channels of gpt-oss where the server does not parse them.
_MARKER = re.compile(
    rf"(?P<opens><(?:{_NAMES})>|\[THINK\]|<\|channel\|>analysis<\|message\|>)"
    rf"|</(?:{_NAMES})>|\[/THINK\]|<\|channel\|>final<\|message\|>"
)
_HARMLESS = str.maketrans("<>[]", "()()")


def without_markers(prompt: str) -> str:
    """Changes the markers in trace text, so that a judge which quotes them cannot seem to start or stop thinking."""
    return _MARKER.sub(lambda marker: marker[0].translate(_HARMLESS), prompt)


def without_thinking(reply: str) -> str:
    """A chat template may open the block itself, so a lone closing marker makes a draft of all that came before."""
    kept: list[str] = []
    thinking, position = False, 0
    for marker in _MARKER.finditer(reply):
        if not thinking and marker["opens"]:
            kept.append(reply[position : marker.start()])
        elif not thinking:
            kept.clear()
        thinking, position = bool(marker["opens"]), marker.end()
    return "".join(kept) + ("" if thinking else reply[position:])
