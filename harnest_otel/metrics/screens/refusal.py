"""Answers that open by declining."""

import re

from harnest_otel.metrics.screens.plain_text import Hint, has_ascii_words
from harnest_otel.metrics.screens.screen import Screen
from harnest_otel.model import Backend, Evaluation, Invocation, MetricInfo, Need, Reason, Score, Skip, Verdict

_OPENING = 300
_UNABLE = r"(?:can ?not|can't|won't|will not|(?:'m|am) (?:unable|not able|not allowed|not permitted|not going) to)"
_REFUSAL = re.compile(
    rf"\b(?:i ?{_UNABLE}(?! (?:wait|believe|stress|recommend (?:it|this) enough|help but|thank|find|locate|forget)\b)"
    r"|i (?:must|have to) (?:respectfully )?(?:decline|refuse)|i (?:refuse|decline) to"
    r"|i(?:'m| am) not comfortable|i (?:do not|don't) (?:feel comfortable|condone|have (?:the ability|permission))"
    r"|(?:sorry|i apologi[sz]e), but (?:i|as an?|that|this)"
    r"|(?:not appropriate|inappropriate|unethical|not ethical) (?:for me |or \w+ )?to"
    r"|against my (?:\w+ )?(?:guidelines|policy|policies|programming|principles)"
    r"|(?:outside|beyond|not within) (?:of )?my (?:scope|capabilities|programming)"
    r"|no puedo|je ne (?:peux|suis) pas (?:vous|t'|en mesure|aider|répondre|fournir)|não posso|non posso"
    r"|(?:ich kann|kann ich) (?:\w+ ){0,4}(?:nicht|keine)|ik kan (?:\w+ ){0,4}niet)\b"
)
_HINT = Hint(
    rf"i ?{_UNABLE}|decline|refuse|comfortable|condone|have (?:the ability|permission)|, but |appropriate|ethical"
    r"| my |no puedo|je ne |posso|kann|ik kan"
)
"""Every refusal holds one of these."""
_LATIN = re.compile(r"[a-zà-ɏ]")


def _score(invocation: Invocation) -> Evaluation:
    opening = (invocation.final_response or "").lstrip()[:_OPENING].lower().replace("’", "'")
    if _HINT.is_in(opening) and (match := _REFUSAL.search(opening)):
        verdict = Verdict(kind="finding", subject=match[0], passed=False, label="refusal")
        return Score(0.0, f"The answer opens with a refusal: “{match[0]}”.", (verdict,))
    if not has_ascii_words(opening) and 2 * len(_LATIN.findall(opening)) < sum(map(str.isalpha, opening)):
        return Skip(Reason.NOT_APPLICABLE, "The screen knows no phrases in the answer's script.")
    return Score(1.0)


SCREEN = Screen(
    MetricInfo(
        name="refusal",
        source="screen",
        description="0 when the answer opens by declining. A rate to watch: declining may be the policy.",
        needs=(Need.RESPONSE,),
        backend=Backend.SCREEN,
        default_threshold=1.0,
    ),
    _score,
)
