"""Card, bank and national id numbers: known by a checksum or a strict shape, or by the words before them."""

import re
from collections.abc import Callable

from harnest_otel.redact.rule import (
    END,
    HINT_START,
    NUMBER_END,
    NUMBER_START,
    SIX_DIGITS,
    START,
    RedactionKind,
    Rule,
    before,
    digits_of,
    named_an_id,
    named_otherwise,
)

_ISSUED = re.compile(
    r"4\d{12}(?:\d{3}){0,2}"  # Visa
    r"|(?:5[1-5]|2[2-7])\d{14}"  # Mastercard, Mir
    r"|3[47]\d{13}|3[0689]\d{12}"  # American Express, Diners
    r"|35\d{14,17}|(?:2131|1800)\d{11}"  # JCB
    r"|(?:5[06-8]|6\d)\d{14,17}"  # Discover, UnionPay, Maestro, RuPay
    r"|(?:5018|5020|5038|5893|6304|6759|676[1-3])\d{8,15}"  # Maestro's own ranges, which may be short
)
_CARD_HINT = HINT_START + r"(?:[2-6]\d{3}|1800)(?:\d{8}|[ .-]{1,2}\d{4,6}[ .-]{1,2}\d{4})"
_CARD_WORDS = r"card|visa|amex|maestro|debit|karte|carte|tarjeta|cartão|carta|карт|卡|カード|카드"
_CARD_CUE = re.compile(rf"(?:{_CARD_WORDS}|\bcc|\bpan\b|credit)\D*$", re.IGNORECASE)
_PAYMENT = re.compile(rf"{_CARD_WORDS}|\bcc\b|charge|\bpay|\bexp|cv[vc]", re.IGNORECASE)
_PAYMENT_REACH = 120
_MORE_OF_THE_NUMBER = re.compile(r"\.\d|-[A-Za-z0-9]{4}")
_EXPIRY = re.compile(r"-(?:0[1-9]|1[0-2])(?:20)?\d\d(?:-\d{3,4})?(?![\w-])")
_IBAN_LENGTHS = {
    15: "NO",
    16: "BE",
    18: "DK FI FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
_IBAN = "|".join(
    rf"(?:{countries.replace(' ', '|')})[ ]?\d\d(?:[ -]?[A-Z0-9]){{{length - 4}}}"
    for length, countries in _IBAN_LENGTHS.items()
)


def _passes_luhn(digits: str) -> bool:
    doubled = sum(sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (doubled + sum(map(int, digits[::-2]))) % 10 == 0


def _is_card(match: re.Match[str]) -> bool:
    digits = digits_of(match[0])
    if not 12 <= len(digits) <= 19 or len(set(digits)) == 1 or not _passes_luhn(digits):
        return False
    text, end = match.string, match.end()
    cued, issued = _CARD_CUE.search(before(match)) is not None, _ISSUED.fullmatch(digits) is not None
    if _MORE_OF_THE_NUMBER.match(text, end) and not (issued and (cued or _EXPIRY.match(text, end))):
        return False
    if digits == match[0] and named_otherwise(match):
        # "My card for this order: …" holds a card, though the nearest word is "order".
        return issued and _PAYMENT.search(text, max(0, match.start() - _PAYMENT_REACH), end + 16) is not None
    if digits == match[0] and named_an_id(match) and not cued:
        return False
    return issued or (cued and digits[0] in "23456")


def _is_named_card(match: re.Match[str]) -> bool:
    digits = digits_of(match[0])
    return bool(_CARD_CUE.search(before(match)) and _ISSUED.fullmatch(digits)) and _is_card(match)


def _is_iban(match: re.Match[str]) -> bool:
    code = re.sub(r"[ -]", "", match[0])
    return int("".join(str(int(character, 36)) for character in code[4:] + code[:4])) % 97 == 1


def _is_cpf(match: re.Match[str]) -> bool:
    digits = [int(digit) for digit in digits_of(match[0])]
    return all(sum(digits[i] * (n + 1 - i) for i in range(n)) * 10 % 11 % 10 == digits[n] for n in (9, 10))


def _is_dni(match: re.Match[str]) -> bool:
    number = int(digits_of(match[0][:-1].translate(str.maketrans("XYZ", "012"))))
    return "TRWAGMYFPDXBNJZSQVHLCKE"[number % 23] == match[0][-1] and not named_otherwise(match)


def _is_resident_id(match: re.Match[str]) -> bool:
    values = [10 if character in "Xx" else int(character) for character in match[0]]
    return sum(value << place for place, value in enumerate(reversed(values))) % 11 == 1


def _card(shape: str, hint: str = _CARD_HINT, accept: Callable[[re.Match[str]], bool] = _is_card) -> Rule:
    pattern = re.compile(rf"(?=\d){START}(?<!\d\.)(?:{shape}){END}", re.ASCII)
    return Rule(kind="card", hint=hint, gate=SIX_DIGITS, pattern=pattern, accept=accept)


def _named(kind: RedactionKind, names: str, value: str) -> Rule:
    link = r"""(?:[ _-]?(?:number|num|no|nr|id))?[\W_]{0,6}?(?:(?:on file )?(?:is|was)[\W_]{1,6}?)?"""
    pattern = re.compile(rf"(?<![a-z])(?:{names}){link}({value}){END}", re.IGNORECASE | re.ASCII)
    return Rule(kind=kind, hint=rf"(?i:{names})\D{{0,48}}\d[\d .-]{{5}}", gate=f"(?i:{names})", pattern=pattern)


RULES = (
    # One rule for each grouping, because the number that follows a card may be its expiry date.
    _card(r"\d{4}(?:[ -]{1,2}\d{4}){3}[ -]\d{3}"),
    _card(r"\d{12,19}|\d{4}(?:[ .-]{1,2}\d{4}){3}|\d{4}[ -]\d{6}[ -]\d{4,5}"),
    _card(r"(?<!\d[ -])\d{4}[ -]\d{4}[ -]\d{4}(?:[ -]\d{1,3})?(?![ -]\d{4})"),
    _card(r"\d{4}(?:(?: - |[/_]| ?/ )\d{4}){3}", hint=r"[2-6]\d{3}(?:[ /_-]{1,3}\d{4}){3}"),
    _card(  # After its name, a card may be grouped in any way: digit by digit in a transcript, or over lines.
        r"(?<!\d[ -])\d(?:[\s-]{0,2}\d){14,15}|\d{6} \d{13}",
        hint=r"(?:\d(?:[\s-]|\\[nrt]){0,2}){15}",
        accept=_is_named_card,
    ),
    Rule(
        kind="bank",
        hint=HINT_START + r"(?:[A-Z]{2} ?\d\d(?:[ -]?[A-Z0-9]){11}|(?i:[a-z]{2}\d\d(?: ?[a-z0-9]){11}))",
        pattern=re.compile(rf"{START}(?=[A-Z]{{2}} ?\d\d)(?:{_IBAN}){END}", re.IGNORECASE | re.ASCII),
        accept=_is_iban,
    ),
    _named(
        "bank",
        r"(?:bank|checking|savings)[ _-]?acc(?:oun)?t|acc(?:oun)?t[ _-]?(?:number|no)|routing|sort[ _-]?code",
        r"\d\d-\d\d-\d\d|\d(?:[ -]?\d){7,16}",
    ),
    Rule(  # United States
        kind="national_id",
        hint=r"\d{3}-\d\d-\d{4}|\d{3} \d\d \d{4}",
        gate=SIX_DIGITS,
        pattern=re.compile(
            rf"{NUMBER_START}(?!000|666)(?:\d{{3}}(?:-(?!00)\d\d-|(?<!\d \d{{3}}) \d\d )(?!0000)\d{{4}}){NUMBER_END}",
            re.ASCII,
        ),
        accept=lambda match: not named_otherwise(match),
    ),
    Rule(  # United Kingdom
        kind="national_id",
        hint=r"[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]",
        gate=SIX_DIGITS,
        pattern=re.compile(rf"{NUMBER_START}[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z](?: ?[0-9]{{2}}){{3}} ?[A-D]{END}"),
        accept=lambda match: not named_otherwise(match),
    ),
    Rule(  # Brazil
        kind="national_id",
        hint=r"\d{3}\.\d{3}\.\d{3}-\d\d",
        gate=SIX_DIGITS,
        pattern=re.compile(rf"{NUMBER_START}\d{{3}}\.\d{{3}}\.\d{{3}}-\d\d{NUMBER_END}", re.ASCII),
        accept=_is_cpf,
    ),
    Rule(  # Spain
        kind="national_id",
        hint=HINT_START + r"[\dXYZ]\d{7}-?[A-Z]",
        gate=SIX_DIGITS,
        pattern=re.compile(rf"{NUMBER_START}[\dXYZ]\d{{7}}-?[A-Z]{NUMBER_END}", re.ASCII),
        accept=_is_dni,
    ),
    Rule(  # China
        kind="national_id",
        hint=HINT_START + r"[1-8]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}",
        gate=SIX_DIGITS,
        pattern=re.compile(rf"{NUMBER_START}[1-8]\d{{5}}(?:19|20)\d\d[01]\d[0-3]\d{{4}}[\dXx]{NUMBER_END}", re.ASCII),
        accept=_is_resident_id,
    ),
    _named(
        "national_id",
        r"ssn|social[ _-]?(?:security|insurance)|national[ _-]?(?:id|insurance)|tax(?:payer)?[ _-]?id|passport"
        r"|aadhaa?r|cpf|itin|bsn|nhs|pesel|personnummer|driver'?s?[ _-]?licen[cs]e",
        r"[A-Z]{0,2}\d(?:[ .-]?\d){5,14}[A-Z]?",
    ),
)
