"""What stands in the place of a masked value: `[CARD_kqzmvbtaeh]`."""

import hmac
import re
from collections.abc import Iterator

from harnest_otel.redact.rule import Finding

PLACEHOLDER = re.compile(r"\[([A-Z][A-Z0-9_]{0,39})_[a-z]{10}\]")
BLANK = "\x1a"


def placeholder(kind: str, identity: str, key: bytes) -> str:
    digest = hmac.digest(key, identity.encode(errors="replace"), "sha256")
    label = re.sub(r"[^A-Z0-9]+", "_", kind.upper()).lstrip("_0123456789")[:40] or "MASKED"
    # Letters only, so that nothing reads a number in it.
    return f"[{label}_{''.join(chr(ord('a') + byte % 26) for byte in digest[:10])}]"


def find_placeholders(text: str) -> Iterator[Finding]:
    for match in PLACEHOLDER.finditer(text):
        yield Finding(match[1].lower(), match.start(), match.end(), match[0])


def holds_placeholder(value: object) -> bool:
    """Whether any text in a nested value was masked."""
    return PLACEHOLDER.search(repr(value)) is not None


def blank_placeholders(text: str) -> str:
    """Hides them from patterns. Offsets stay the same."""
    return PLACEHOLDER.sub(lambda match: BLANK * len(match[0]), text)
