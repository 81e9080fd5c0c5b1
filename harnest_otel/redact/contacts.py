"""E-mail addresses, phone numbers and IP addresses."""

import ipaddress
import re

from harnest_otel.redact.rule import (
    END,
    NUMBER_END,
    NUMBER_START,
    START,
    Rule,
    before,
    digits_of,
    named_an_id,
    named_otherwise,
)

_FILE_ENDINGS = ("png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "json", "service")
_DEVICE = r"(?:tele|cell)?phone|mobile|cell|fax|tel|landline|whatsapp|sms|voicemail"
_CUE = rf"(?:(?:{_DEVICE})(?:number|num|no)?|call|dial|ring|(?:my|his|her|their|your|contact) ?number)(?:s|ed|ing)?"
_DEVICE_IN_A_NAME = r"(?<=[a-z]{2})(?=(?-i:Phone|Mobile|Telephone|Fax))"
_PHONE_BEFORE = re.compile(
    rf"(?:(?<![a-z])|{_DEVICE_IN_A_NAME})(?:{_CUE}(?![a-z])"
    r"[^\d.!?]{0,24}\.? ?"
    r"|(?:reach|contact|text|messag|answer)[a-z]*(?: [a-z]+){0,3} (?:at|on|to)"
    r"(?: (?:my|your|his|her|their) [a-z]+)?\W{1,4}"
    r"|(?:office|desk|home|work|contact)\W{1,4})$",
    re.IGNORECASE,
)
_PHONE_AFTER = re.compile(rf"[ (-]{{1,3}}(?:{_DEVICE}|office|desk|home|work)(?![a-z]| [a-z])", re.IGNORECASE)
_PHONE_SHAPE = re.compile(
    r"\+[1-9][\d ().-]{8,}"
    r"|(?:(?:00)?1[ .-])?(?:\(\d{3}\) ?\d{3}[ .-]|\d{3}-\d{3}-|\d{3}\.\d{3}\.|[2-9]\d\d \d{3} )\d{4}"
    r"|\(\d{2,5}\) ?\d{3,5}[ -]\d{3,4}"
    r"|0[1-9](?:[ .]\d\d){4}|0[1-9]\d{1,3}(?: \d{2,4}){2,3}|0[1-9]\d{2,3}[ -]\d{6,7}"
)
_SEVEN_DIGITS = r"(?:\d[ ().-]{0,3}){7}"
# Nearly every trace has a long number, and masking is slow. So the hint asks for a shape or a cue, as `_is_phone` does.
_PHONE_HINT = (
    rf"{_PHONE_SHAPE.pattern}|\d\d \d{{2,4}} \d\d|\d\d(?:-\d\d){{3}}"
    rf"|(?i:{_CUE}(?:[^a-z\d]\D*)?"
    r"|(?:reach|contact|text|messag|answer)[a-z ]* (?:at|on|to)\D*"
    rf"|(?:office|desk|home|work|contact)(?:\W|\\\w+)+){_SEVEN_DIGITS}"
    rf"|{_SEVEN_DIGITS}(?i:(?:(?:x|ext\.? ?)\d+[ (-]+)?(?:{_DEVICE}|office|desk|home|work))"
)
_GROUPED = re.compile(r"\d{2,4}(?: \d{2,4}){2,4}|\d\d(?:-\d\d){3}")
_THOUSANDS_OR_LIST = re.compile(r"\d{1,3}(?: \d{3})+|(?:\d\d )+\d{2,3}|(?:\d{4} )+\d{2,4}")
_DATE_OR_AMOUNT = re.compile(
    r"(?:19|20)\d\d[ .-]\d\d?[ .-]\d\d?(?: .*)?|\d\d?[.-]\d\d?[.-](?:19|20)\d\d(?: .*)?|(?:19|20)\d\d-(?:19|20)\d\d"
    r"|\+?\d+\.\d+|\d{1,3}(?:\.\d{3})+"
)
_VERSION_BEFORE = re.compile(r"(?:version|release|build|firmware|section|\bv|==|>=)(?: is)?[\W_]{0,4}$", re.IGNORECASE)


def _is_phone(match: re.Match[str]) -> bool:
    number = match["number"]
    count = len(digits_of(number))
    if not 7 <= count <= 15 or _DATE_OR_AMOUNT.fullmatch(number) or named_otherwise(match) or named_an_id(match):
        return False
    return bool(
        (count >= 9 and _PHONE_SHAPE.fullmatch(number))
        or (count >= 8 and _GROUPED.fullmatch(number) and not _THOUSANDS_OR_LIST.fullmatch(number))
        or _PHONE_BEFORE.search(before(match))
        or _PHONE_AFTER.match(match.string, match.end())
    )


def _is_address(match: re.Match[str]) -> bool:
    try:
        address = ipaddress.ip_address(match[0])
    except ValueError:
        return False
    if address.is_loopback or address.is_unspecified or match[0].startswith("255."):
        return False
    # "1.2.3.4" is far more often a version, and "a::b" is code.
    return len(match[0]) > 7 and not _VERSION_BEFORE.search(before(match))


RULES = (
    Rule(
        kind="email",
        hint=r"(?:@|%40)[^ .]+\.",
        pattern=re.compile(
            r"(?:(?<![A-Za-zÀ-ɏ0-9\\])|(?<=\\[nrt]))[A-Za-zÀ-ɏ0-9](?:[A-Za-zÀ-ɏ0-9_.+'-]|%(?!40)){0,63}+"
            r"(?:@|%40)(?:[A-Za-zÀ-ɏ0-9-]{1,63}+\.){1,8}[A-Za-z]{2,24}+(?!:\w)"
        ),
        accept=lambda match: match[0].rpartition(".")[2] not in _FILE_ENDINGS,
    ),
    Rule(
        kind="ip",
        hint=r"\d\.\d+\.\d+\.\d",
        pattern=re.compile(rf"{NUMBER_START}\d{{1,3}}(?:\.\d{{1,3}}){{3}}{END}(?!\.\d)", re.ASCII),
        accept=_is_address,
    ),
    Rule(
        kind="ip",
        hint=r"(?i:[0-9a-f]::|(?::[0-9a-f]{1,4}){7})",
        pattern=re.compile(
            rf"{START}(?<![0-9a-f]:)[0-9a-f]{{1,4}}(?:::?[0-9a-f]{{1,4}}){{2,7}}{END}(?!:\w)", re.IGNORECASE | re.ASCII
        ),
        accept=lambda match: _is_address(match) and re.search(r"[^:]{3}", match[0]) is not None,
    ),
    Rule(
        kind="phone",
        hint=_PHONE_HINT,
        pattern=re.compile(
            rf"(?=[\d(+]){NUMBER_START}(?<![$€£#/=])(?=(?P<number>\+?(?:\(\+?\d{{1,5}}\) ?)?\d{{1,15}}+"
            r"(?:(?:[ .-]| ?\(\d{1,4}\)[ -]?)\d{1,10}+(?![:/%])){0,6}+))"
            rf"((?P=number)(?: ?(?:x|ext\.? ?)\d{{1,6}})?){NUMBER_END}",
            re.ASCII,
        ),
        accept=_is_phone,
    ),
)
