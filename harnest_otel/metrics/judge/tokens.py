"""What the length of a text tells about its tokens, whatever the tokeniser."""

import math
import re

BYTES_PER_TOKEN = 4
_TEMPLATE_TOKENS = 256
"""Room for what a server's chat template adds."""
_SMALLEST_CUT = 1024
"""A server that cuts keeps at least half of a window of 2,048. A smaller count is a gateway's placeholder."""
# Tokenisers split text at about these places before they look up any piece.
_PIECE = re.compile(
    r"[._]?[A-Za-z\u00c0-\u024f\u1e00-\u1eff]{1,12}|[0-9]{1,3}"
    r"|[\u3040-\u9fff\uac00-\ud7af]{1,2}|[^\s\x00-\x7f]{1,7}|[!-/:-@\[-`{-~]+"
)


def token_bound(*texts: str) -> int:
    """No tokeniser makes more tokens than there are bytes."""
    return _TEMPLATE_TOKENS + _bytes(*texts)


def likely_tokens(*texts: str) -> int:
    return math.ceil(_bytes(*texts) / BYTES_PER_TOKEN)


def was_cut(prompt: str, tokens_read: int | None) -> bool:
    """Whether the server reports fewer tokens than the prompt can have, as Ollama does when it cuts."""
    if tokens_read is None or tokens_read < _SMALLEST_CUT:
        return False
    likely, pieces = likely_tokens(prompt), len(_PIECE.findall(prompt))
    # A cut leaves a whole window, or in Ollama half of one and two tokens. Such a count needs little other evidence.
    if 1 in (tokens_read.bit_count(), (tokens_read - 2).bit_count()):
        other_script = _bytes(prompt) > 1.25 * len(prompt)
        return other_script or tokens_read < max(0.95 * likely, pieces)
    # The first test spares a gateway that estimates tokens from bytes.
    return tokens_read < 0.9 * likely and tokens_read < 0.8 * pieces


def _bytes(*texts: str) -> int:
    return sum(len(text.encode(errors="surrogatepass")) for text in texts)
