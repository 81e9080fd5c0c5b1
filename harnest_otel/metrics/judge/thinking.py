"""Separates a judge's verdict from the thinking that some servers leave in the reply's text."""

import re

_NAMES = r"(?:[a-z]{1,12}:)?(?i:think|thinking|thought|reasoning)"
# After the tags come the markers of Mistral, Kimi and gpt-oss, which show where the server does not parse them.
_MARKER = re.compile(
    rf"(?P<opens><(?:{_NAMES})>|\[THINK\]|◁think▷|<\|channel\|>analysis<\|message\|>)"
    rf"|</(?:{_NAMES})>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>"
)
_HARMLESS = str.maketrans("<>[]◁▷", "()()()")
# A server that drops the special tokens of gpt-oss leaves only the names of its channels.
_BARE_CHANNELS = re.compile(r"\A\s*analysis.*?assistantfinal", re.DOTALL)


def without_markers(prompt: str) -> str:
    """Changes the markers in trace text, so that a judge which quotes them cannot seem to start or stop thinking."""
    return _MARKER.sub(lambda marker: marker[0].translate(_HARMLESS), prompt)


def without_thinking(reply: str) -> str:
    """A chat template may open the block itself, so a lone closing marker makes a draft of all that came before."""
    reply = _BARE_CHANNELS.sub("", reply)
    kept: list[str] = []
    thinking, position = False, 0
    for marker in _MARKER.finditer(reply):
        if not thinking and marker["opens"]:
            kept.append(reply[position : marker.start()])
        elif not thinking:
            kept.clear()
        thinking, position = bool(marker["opens"]), marker.end()
    return "".join(kept) + ("" if thinking else reply[position:])
