"""E-mail addresses and IP addresses."""

import ipaddress
import re

from harnest_otel.redact.rule import CJK, END, NUMBER_START, START, Rule, before

_FILE_ENDINGS = ("png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "json", "service")
_LETTER = "A-Za-zÀ-ɏͰ-ԯḀ-ỿ0-9"
_MAILBOX = rf"(?:(?<![{_LETTER}\\])|(?<=\\[nrt]))[{_LETTER}](?:[{_LETTER}_.+'-]|%(?!40)|\\_){{0,63}}+"
_AT = r"\\?@|%40|&#0?64;|\\u0040"
_DOMAIN = (
    rf"(?:[{_LETTER}-]{{1,63}}+\.){{1,8}}(?:[A-Za-z]{{2,24}}+|рф|укр|бел)"
    rf"|[{CJK}]{{1,20}}+\.(?:com|net|cn|jp|kr|中国|公司|한국)"
)
_PORT_OR_PATH = r":(?:\d{1,5}\b|[\w.-]{0,64}+/)"
_SPELT_AT = r" ?[\[({]at[\])}] ?| @ "
_SPELT_DOT = r" ?[\[({]dot[\])}] ?| dot "
_SPOKEN_DOMAIN = rf"(?!(?:the|an?|this|that) )(?=[\w-]{{1,63}}+(?:{_SPELT_DOT}))"
_COMMON_ENDING = r"(?:com|org|net|edu|gov|io|co|uk|de|fr|es|it|nl|ca|au|in|br|ru|cn|jp)\b"
_VERSION_BEFORE = re.compile(r"(?:version|release|build|firmware|section|\bv|==|>=)(?: is)?[\W_]{0,4}$", re.IGNORECASE)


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
        hint=rf"[^\]](?:{_AT})[^ .]+\.",  # The bracket ends the placeholder of an address that is masked already.
        pattern=re.compile(
            rf"(?:{_MAILBOX}|(?<![{CJK}])[{CJK}]{{1,8}}+|[{CJK}]{{4}})(?:{_AT})(?:{_DOMAIN})(?!{_PORT_OR_PATH})"
        ),
        accept=lambda match: match[0].rpartition(".")[2] not in _FILE_ENDINGS,
    ),
    Rule(  # People spell an address out to hide it from crawlers, and so does a transcript of speech.
        kind="email",
        hint=rf"(?i:(?:{_SPELT_AT})[\w.-]+\.[a-z]|(?:{_SPELT_DOT}){_COMMON_ENDING})",
        pattern=re.compile(
            rf"{_MAILBOX}(?:(?:{_SPELT_DOT})\w{{1,32}}+){{0,3}}(?:{_SPELT_AT}| at {_SPOKEN_DOMAIN})"
            rf"(?:[a-z0-9-]{{1,63}}+(?:\.|{_SPELT_DOT})){{1,4}}{_COMMON_ENDING}",
            re.IGNORECASE,
        ),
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
)
