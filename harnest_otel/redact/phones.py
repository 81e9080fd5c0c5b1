"""Phone numbers: known by a country's way of writing them, or by the words around them."""

import re

from harnest_otel.redact.rule import (
    CJK,
    NUMBER_END,
    NUMBER_START,
    SIX_DIGITS,
    Rule,
    before,
    digits_of,
    named_an_id,
    named_otherwise,
)

_DEVICE = r"(?:tele|cell)?phone|mobile|cell|fax|tel|landline|whatsapp|sms|voicemail"
_ABBREVIATION = r"t[eé]l|tlf|tfno|mob|cel|ph|тел|моб|τηλ"
_FOREIGN_CUE = (
    r"t[eé]l[eé][fp]h?oo?n[a-zéü]{0,10}|mobil(?:nummer|telefon|funk)?|rufnummer|festnetz|durchwahl|(?-i:Handy)"
    r"|handynummer|anrufen|ruf(?:en sie|e)? (?:mich|uns)|erreich(?:bar|en|st)(?: [a-z]+){0,2} unter|mobiel|bel me"
    r"|(?:mon|ton|son|votre|de) portable|r?appele[rz]|joignable|joindre au|m[oó]vil|cell?ulare?|telem[oó]vel|fone"
    r"|ll[aá]m(?:ame|anos|ar|arme|e|eme)|lig(?:ue|ar) para|chiama(?:mi|re|te)?|puhelin|điện thoại|sđt|no\.? hp"
    r"|(?:телефон|мобильн|сотов|(?:по|пере)?звон|τηλέφων|κινητ)[а-яά-ώ]{0,4}"
    r"|meine nummer|mon numéro|mi número|meu número|mio numero|mijn nummer|мой номер"
)
_CUE = (
    rf"(?:(?:{_DEVICE})(?:number|num|no)?|call|dial|ring|(?:my|his|her|their|your|contact) ?number)(?:s|ed|ing)?"
    rf"|{_FOREIGN_CUE}|(?:{_ABBREVIATION})(?:\.?[ -]?n[ro])?\.?"
)
_UNSPACED_CUE = (
    "电话|電話|手机|手機|座机|传真|傳真|联系方式|聯絡方式|致电|致電|拨打|撥打|携帯|連絡先|전화|휴대폰|핸드폰|연락처"
    "|هاتف|جوال|موبايل|تلفن|טלפון|נייד|फ़ोन|फोन|मोबाइल|โทร"
)
"""These scripts join a word to its neighbours."""
_WORD_START = r"(?:(?<![a-zà-ÿа-я])|(?<=[a-z]{2})(?=(?-i:Phone|Mobile|Telephone|Fax)))"
_NAME = rf"{_WORD_START}(?:{_CUE})(?![a-zà-ÿа-я])|{_UNSPACED_CUE}"
_CUE_BEFORE = re.compile(
    rf"(?:(?:{_NAME})[^\d.!?。！？]{{0,24}}\.? ?"
    rf"|{_WORD_START}(?:(?:reach|contact|text|messag|answer)[a-z]*(?: [a-z]+){{0,3}} (?:at|on|to)"
    r"(?: (?:my|your|his|her|their) [a-z]+)?|office|desk|home|work|contact)\W{1,4})$",
    re.IGNORECASE,
)
_NAME_JUST_BEFORE = re.compile(rf"(?:{_NAME})(?:[ _]?(?:number|no))?\W{{1,3}}$|\bwa\.me/$", re.IGNORECASE)
_CUE_AFTER = re.compile(rf"[ (-]{{1,3}}(?:{_DEVICE}|office|desk|home|work)(?![a-z]| [a-z])", re.IGNORECASE)
_LISTED_BEFORE = re.compile(r"\+?\(?\d[\d ().-]{5,18}\d ?(?:[,;/、，]|or|oder|ou|o|или|或者?) ?$")
_OTHER_NUMBER = re.compile(
    r"(?:(?:bestell|auftrag|rechnung|kunden|sendung|artikel|commande|factur|pedido|ordine|fattura|заказ)\w{0,9}"
    r"(?:[ -]n[ro°º]\w{0,5})?(?: ist| est| es)?|(?:订单|訂單|单号|單號|编号|編號|注文|伝票|주문|송장)\w{0,4})\W{0,4}$",
    re.IGNORECASE,
)
_CURRENCY_AFTER = re.compile(r" ?(?:[€元円원₽]|(?:EUR|USD|GBP|руб)\b)")

_NATIONAL_FORMS = (
    r"(?:(?:00|\+)?1[ .-])?(?:\(\d{3}\) ?\d{3}[ .-]|\d{3}-\d{3}-|\d{3}\.\d{3}\.|[2-9]\d\d/\d{3}-)\d{4}"  # North America
    r"|0[1-9]\d{0,2}-\d{3,4}-\d{4}|0[1-9]\d\d-\d\d-\d{4}"  # Japan, Korea
    r"|1[3-9]\d(?:-\d{4}-| \d{4} )\d{4}"  # China
    r"|[1-9]\d 9\d{4}-\d{4}"  # Brazil
    r"|8[ -]?(?:\(\d{3}\) ?|\d{3}[ -])\d{3}-\d\d-\d\d"  # Russia
)
"""These are so distinct that another number may stand next to them."""
_SHAPE = re.compile(
    r"\(?\+[1-9][\d ()./-]{8,}|00[1-9]\d{0,2} [\d ()/-]{8,}"
    r"|(?:(?:00)?1[ .-])?[2-9]\d\d \d{3} \d{4}"
    r"|\(\d{2,5}\) ?\d{3,5}[ -]\d{3,4}|\(0\d{1,4}\) ?\d[\d -]{5,}"
    r"|0[1-9](?:[ .-]\d\d){4}|0[1-9]\d{1,3}(?: \d{2,4}){2,3}|0[1-9]\d{2,3}[ -]\d{6,7}|06-\d{8}"
    r"|0[1-9]\d{1,3}(?: ?/ ?| - )\d[\d -]{5,}|0[1-9]\d{1,2}[ -]\d{7,8}"
)
_EAST_ASIAN_MOBILE = re.compile(r"1[3-9]\d{9}|0[1789]0\d{8}")
_CJK = re.compile(f"[{CJK}]")
_GROUPED = re.compile(r"\d{2,4}(?: \d{2,4}){2,4}|\d\d(?:-\d\d){3}")
_THOUSANDS_OR_LIST = re.compile(r"\d{1,3}(?: \d{3})+|(?:\d\d )+\d{2,3}|(?:\d{4} )+\d{2,4}")
_DATE_OR_AMOUNT = re.compile(
    r"(?:19|20)\d\d[ .-]\d\d?[ .-]\d\d?(?: .*)?|\d\d?[.-]\d\d?[.-](?:19|20)\d\d(?: .*)?|(?:19|20)\d\d-(?:19|20)\d\d"
    r"|\+?\d+\.\d+|\d{1,3}(?:\.\d{3})+|0\d{1,3} ?[/-] ?(?:\d{4}|(?:19|20)\d\d[ -].*)"
)

_SEVEN_DIGITS = r"(?:\d[ ()./-]{0,3}){7}"
# Nearly every trace has a long number, and masking is slow. So the hint asks for a shape or a cue, as `_is_phone` does.
_HINT = (
    rf"{_SHAPE.pattern}|\d\d \d{{2,4}} \d\d|\d\d(?:-\d\d){{3}}"
    rf"|[{CJK}]\D*(?:{_EAST_ASIAN_MOBILE.pattern})|(?:{_EAST_ASIAN_MOBILE.pattern}) ?[{CJK}]"
    rf"|(?i:(?:{_CUE})(?:[^a-z\d]\D*)?|(?:{_UNSPACED_CUE}|wa\.me)\D*"
    r"|(?:reach|contact|text|messag|answer)[a-z ]* (?:at|on|to)\D*"
    rf"|(?:office|desk|home|work|contact)(?:\W|\\\w+)+){_SEVEN_DIGITS}"
    rf"|{_SEVEN_DIGITS}(?i:(?:(?:x|ext\.? ?)\d+[ (-]+)?(?:{_DEVICE}|office|desk|home|work))"
)
_START = rf"(?=[\d(+]){NUMBER_START}(?<![$€£¥₹₩])"
_EXTENSION = r"(?: ?(?:x|ext\.? ?)\d{1,6})?"


def _is_something_else(match: re.Match[str]) -> bool:
    if named_otherwise(match) or named_an_id(match) or _OTHER_NUMBER.search(before(match)):
        return True
    # In a path, a query or after "#", only the name before it makes a number a phone's.
    lead = _LISTED_BEFORE.sub("", before(match))
    if lead.endswith(("#", "/", "=")) and not _NAME_JUST_BEFORE.search(lead):
        return True
    return _CURRENCY_AFTER.match(match.string, match.end()) is not None


def _is_phone(match: re.Match[str]) -> bool:
    number, text, end = match["number"], match.string, match.end()
    count = len(digits_of(number))
    if not 7 <= count <= 15 or _DATE_OR_AMOUNT.fullmatch(number) or _is_something_else(match):
        return False
    return bool(
        (count >= 9 and _SHAPE.fullmatch(number))
        or (count >= 8 and _GROUPED.fullmatch(number) and not _THOUSANDS_OR_LIST.fullmatch(number))
        or (_EAST_ASIAN_MOBILE.fullmatch(number) and _CJK.search(before(match)[-4:] + text[end : end + 1]))
        or _CUE_BEFORE.search(_LISTED_BEFORE.sub("", before(match)))
        or _NAME_JUST_BEFORE.search(before(match))
        or _CUE_AFTER.match(text, end)
    )


RULES = (
    Rule(
        kind="phone",
        hint=_NATIONAL_FORMS,
        gate=SIX_DIGITS,
        pattern=re.compile(rf"{_START}(?:{_NATIONAL_FORMS}){_EXTENSION}{NUMBER_END}", re.ASCII),
        accept=lambda match: not _is_something_else(match),
    ),
    Rule(
        kind="phone",
        hint=_HINT,
        gate=_SEVEN_DIGITS,
        pattern=re.compile(
            # A slash or a spaced dash follows only an area code. Elsewhere it is in a date, or between two numbers.
            rf"{_START}(?=(?P<number>(?:(?:\+\d{{1,3}} ?(?:\(0\) ?)?|0)\d{{2,4}}(?: ?/ ?| - )(?=\d{{2}}))?"
            r"\+?(?:\(\+?\d{1,5}\)[ -]?)?\d{1,15}+(?:(?:[ .-]| ?\(\d{1,4}\)[ -]?)\d{1,10}+(?![:%]|/\d{1,4}\b)){0,6}+))"
            rf"((?P=number){_EXTENSION}){NUMBER_END}",
            re.ASCII,
        ),
        accept=_is_phone,
    ),
)
