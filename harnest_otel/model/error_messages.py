"""What an error says, once the ids, numbers, addresses and times that differ from call to call are taken out.

A log template miner does not fit here. It would merge "user not found" with "order not found", and its templates
depend on the order of arrival, so replicas and files would disagree about the kinds. A change to these patterns gives
new ids to the kinds that it touches.
"""

import re
from collections.abc import Mapping
from contextlib import suppress

import msgspec

_LONGEST_READ, _LONGEST_KEPT, _DEEPEST = 1000, 160, 5
_MESSAGE_KEYS = ("error", "message", "error_message", "errorMessage", "msg", "detail", "reason", "description")
_WRAPPER_KEYS = ("content", "text", "result", "output")
_CODE_KEYS = ("code", "error_code", "status_code", "type")

_NOISE = re.compile(
    r"^\s*(?:error(?: executing tool \S+)?:\s*)+"
    r"| \[type=\w+, input_value=.*|For further information visit.*"  # Pydantic repeats the input.
    r"|\n\s+at .*|Please fix your mistakes\.|\b\d{1,4} (?=validation error)",
    re.IGNORECASE,
)
_NAMED = r"(?i:argument|parameter|field|keyerror|attribute|column|property|module named|table|scope|permission)s?:? "
_EXPLAINED = r"['\"]?(?i:error|exception|failed|message|msg|detail|reason|code|type|status)['\"]?: ?"
_MONTH = (
    "Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t(?:ember)?)?"
    "|Oct(?:ober)?|(?:Nov|Dec)(?:ember)?"
)
_DAY = "(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|Mon|Tue|Wed|Thu|Fri|Sat|Sun"
_STATUS = (
    r"(?:^|(?i:\b(?:http(?:/[\d.]+)?|status(?:[ _]?code)?|error(?: code)?|httperror|returned)['\"]?[:=]? ?))"
    r"(?:4[0-2]\d|50\d)\b(?![.,]\d| [a-z]+s\b)"
)
# Each finds what varies. What its group `kept` matches stays, since that names the cause.
_VARYING = [
    re.compile(pattern)
    for pattern in (
        rf"(?P<kept>(?:^|{_NAMED}|{_EXPLAINED})(?:'[^']*'|\"[^\"]*\")(?= ?$|[,}}\]])|{_NAMED}['\"][\w.]+['\"]"
        r"|['\"]\w+['\"](?=:| is a required| object))|(?<!\w)(?:'[^']*'|\"[^\"]*\")(?!\w)|“[^”]*”",
        r"\[[A-Z][A-Z0-9_]{0,39}_[a-z]{10}\]|\b[a-z][a-z+]{1,15}://[^\s'\"]*[\w/]|(?<![\w.+-])[\w.+-]+@[\w.-]*\w",
        r"(?<![\w/])(?:~?/|[A-Z]:\\)[\w.-][\w./\\?=&%-]*|(?<![\w.-])[a-z][\w.-]*(?:\.(?:com|net|org|io|dev|ai|co"
        r"|internal|local|example|test|svc|pdf|csv|txt|json|docx|xlsx)\b|(?=:\d{2,5}\b))",
        r"\b\d+ (?:[A-Z]\w+ ){1,3}(?:Street|St|Avenue|Ave|Road|Rd|Lane|Drive|Boulevard|Blvd|Way|Court|Place)\b",
        rf"\b(?:{_DAY})\b|(?<=\d )(?:{_MONTH}|[AaPp][Mm]|UTC|GMT|[ECMP][SD]T|CES?T)\b|\b(?:{_MONTH})(?= \d)",
        # Ids that happen to have no digit are known by their shape or by their place.
        r"(?P<kept>(?:\b|_|(?<=[a-z])(?=I))(?i:id)[:=] ?)[\w-]+|(?<![\w#@])[#@][\w-]+|\b[a-f]{6,}\b"
        r"|\b[A-Z]+-[A-Z]{4,}\b|\b[a-z]+[_-](?=[a-z]*[A-Z][a-z]*[A-Z])[A-Za-z]{6,}\b",
        r"(?P<kept>\b(?i:reservation|booking|order|ticket|reference|confirmation|id):? )[A-Z]{4}(?!ED)[A-Z]{2}\b",
        r"(?P<kept>\b(?i:user|customer|recipient|contact|channel|account) )(?:[A-Z]\w* |\w+_\w+ ){1,3}"
        r"(?=not found|does not exist|already)",
        # A number goes with the whole word that holds it. An HTTP status is a cause, so it stays.
        rf"(?a)(?P<kept>{_STATUS})|"
        r"[$€£¥-]?(?<!\w)(?<!\w[.:+-])(?=(?:[^\W\d]|[.:+-](?=\w))*\d)\w+(?:[.:+-]+\w+)*%?",
    )
]
_REPEATED = re.compile(r"\*(?:(?:[ ,:/-]| and )*\*)+")


def message_of(error: object, depth: int = 0) -> str:
    """Finds the message in an error as tools return it: text, a traceback, or JSON around either."""
    if depth > _DEEPEST:
        return ""
    if isinstance(error, str):
        if error.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                return message_of(msgspec.json.decode(error), depth + 1)
        if "traceback (most recent" in error[:_LONGEST_READ].lower():
            return error.rstrip().rpartition("\n")[2]
        return error
    if isinstance(error, Mapping):
        said = [text for key in _MESSAGE_KEYS if (text := message_of(error.get(key), depth + 1))]
        said = said or [text for key in _WRAPPER_KEYS if (text := message_of(error.get(key), depth + 1))]
        code = next((str(error[key]) for key in _CODE_KEYS if error.get(key) not in (None, "text", "error")), None)
        return ": ".join(dict.fromkeys([code, *said] if code else said))
    return message_of(error[0], depth + 1) if isinstance(error, list) and error else ""


def without_particulars(message: str) -> str:
    """Returns one short line, with `*` for each thing that was taken out."""
    text = " ".join(_NOISE.sub("", message[:_LONGEST_READ]).replace("\0", " ").split())
    for pattern in _VARYING:
        text = pattern.sub(_starred, text)
    return _REPEATED.sub("*", text)[:_LONGEST_KEPT].rstrip(" .")


def _starred(match: re.Match[str]) -> str:
    kept = match.groupdict().get("kept") or ""
    return kept if kept == match[0] else f"{kept}*{' ' * match[0].endswith(' ')}"
