"""The body of `POST /v1/scores`."""

import json
import re
from typing import Any

from harnest_otel.model import InputError
from harnest_otel.model.names import MAX_NAME_LENGTH
from harnest_otel.model.outside import MAX_COMMENT_LENGTH, OutsideScore
from harnest_otel.otlp.messages import TooLarge

MAX_BODY_BYTES = 2**20
MAX_SCORES = 1000
TOO_MANY_SCORES = f"a request takes at most {MAX_SCORES:,} scores and {MAX_BODY_BYTES >> 20} MiB; send smaller batches"

_FIELDS = ("trace_id", "name", "value", "span_id", "comment", "id")
_MAX_ID_LENGTH = 800


def parse_scores(body: bytes) -> list[OutsideScore]:
    """Takes one object or a list of them. Raises InputError, naming the field."""
    if len(body) > MAX_BODY_BYTES:
        raise TooLarge(TOO_MANY_SCORES)
    try:
        sent = json.loads(body)
    except (ValueError, RecursionError):
        raise InputError('the body is not JSON such as {"trace_id": "…", "name": "thumbs", "value": 1}') from None
    if not isinstance(sent, list):
        return [_score(sent, "")]
    if len(sent) > MAX_SCORES:
        raise TooLarge(TOO_MANY_SCORES)
    return [_score(each, f"[{index}].") for index, each in enumerate(sent)]


def _score(fields: Any, place: str) -> OutsideScore:
    if not isinstance(fields, dict):
        raise InputError(f"{place[:-1] or 'the body'}: expected an object with trace_id, name and value")
    if unknown := [key for key in fields if key not in _FIELDS]:
        raise InputError(f"{place}{ascii(unknown[0][:60])[1:-1]}: unknown field; the fields are {', '.join(_FIELDS)}")
    given = {key: value for key, value in fields.items() if value not in (None, "")}
    if missing := [key for key in _FIELDS[:3] if key not in given]:
        raise InputError(f"{place}{missing[0]}: this field is required")
    name = _text(given["name"], f"{place}name", MAX_NAME_LENGTH).strip()
    if not (name and name.isprintable()):
        raise InputError(f"{place}name: expected the name of a criterion")
    own_id = given.get("id", "")
    return OutsideScore(
        trace_id=_hex_id(given["trace_id"], f"{place}trace_id", 32),
        span_id=_hex_id(given["span_id"], f"{place}span_id", 16) if "span_id" in given else "",
        name=name,
        value=_number(given["value"], f"{place}value"),
        id=_text(str(own_id) if type(own_id) is int else own_id, f"{place}id", _MAX_ID_LENGTH),
        comment=_text(given.get("comment", ""), f"{place}comment", MAX_COMMENT_LENGTH) or None,
    )


def _hex_id(value: Any, field: str, digits: int) -> str:
    text = value.strip().lower().removeprefix("0x") if isinstance(value, str) else ""
    if not re.fullmatch(f"[0-9a-f]{{{digits}}}", text) or not int(text, 16):
        raise InputError(f"{field}: expected {digits} hexadecimal digits that are not all zero")
    return text


def _number(value: Any, field: str) -> float:
    # The bound keeps sums of squares finite.
    if not (isinstance(value, int | float) and abs(value) < 1e15):
        raise InputError(f"{field}: expected a number, true or false")
    return float(value)


def _text(value: Any, field: str, longest: int) -> str:
    if not isinstance(value, str) or len(value) > longest:
        raise InputError(f"{field}: expected text of at most {longest:,} characters")
    # A browser that cuts a comment short may leave half of an emoji.
    return value.encode(errors="replace").decode()
