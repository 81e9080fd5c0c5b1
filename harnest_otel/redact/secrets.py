"""Credentials: known by their issuer's prefix, or by the name that stands before them."""

import re

from harnest_otel.model.brief_cache import briefly_cached
from harnest_otel.redact.rule import START, Rule

_TOKEN = r"[A-Za-z0-9_-]"
_PREFIXED = (
    (r"sk-", _TOKEN, 20),  # OpenAI, Anthropic, OpenRouter
    (r"[sr]k_(?:live|test)_|whsec_", r"[A-Za-z0-9]", 16),  # Stripe
    (r"AKIA|ASIA", r"[A-Z0-9]", 16),
    (r"AIza|ya29\.|GOCSPX-", _TOKEN, 24),  # Google
    (r"gh[pousr]_|github_pat_", r"[A-Za-z0-9_]", 30),
    (r"glpat-|pypi-AgE|pplx-|xai-|nvapi-|tvly-|sk-lf-", _TOKEN, 20),
    (r"xox[abeprs]-|xapp-", r"[A-Za-z0-9-]", 10),  # Slack
    (r"hooks\.slack\.com/services/", r"[A-Za-z0-9/]", 20),
    (r"hf_|npm_|gsk_|r8_|dapi|shp(?:at|ss|ca)_|do[opr]_v1_", r"[A-Za-z0-9]", 30),
    (r"lsv2_|glsa_|dckr_pat_|hvs\.", _TOKEN, 24),
    (r"SG\.", r"[A-Za-z0-9_.-]", 40),  # SendGrid
)

_GAP = r"[ _.-]?"
SECRET_NAMES = (
    rf"pass(?:word|wd|phrase|code)|secret|credentials?|authorization|(?:api|access|secret|private|account|signing"
    rf"|encryption|subscription){_GAP}key|(?:api|access|auth|refresh|session|bearer|bot|id){_GAP}token"
    r"|(?:db|database|mysql|pg|redis|smtp|mail|ftp|admin|root)_(?:pass|pw)"
)
_SHORT_NAMES = r"token|pwd|pin|otp|cvv2?|cvc|cookie"
_NAMES = rf"{SECRET_NAMES}|{_SHORT_NAMES}"
SECRET_KEY_HINT = rf'(?i:{_NAMES}|-pw|-pass)s?\\*"[:,}}]'
"""It occurs in any JSON that has a secret's name as a key, or as a value that may name the next one."""
_SECRET_KEY = re.compile(rf"(?:{SECRET_NAMES}|(?<![a-z])(?:{_SHORT_NAMES}))s?$")
_NOT_SECRET_KEY = re.compile(r"(?:page|next|continuation|pagination|sync|cursor|per|first)[ _.-]?token$|tokens$")
_STAND_IN = re.compile(
    r"^[<\[{(]|^\$[{(]|^[$%][A-Z_]+%?$|[(\[]$|\(\)|^(?:https?://|os\.|process\.env|/)"
    r"|your|example$|placeholder|redacted|x{5}|\*{3}|\.{3}|…",
    re.IGNORECASE,
)
_FLAG = rf"--?(?:[a-z]{{1,20}}[_-]){{0,3}}(?:{_NAMES}|pw|pass)"
_SECRET_FLAG = re.compile(_FLAG, re.IGNORECASE)
_ABOUT_A_FLAG = re.compile(
    r"flags?|options?|arguments?|parameters?|switch|value|string|text|instead|with(?:out)?|when|will|which|that|from"
    r"|takes|sets|must|should|[A-Z_]+"
)
_QUOTED = r"""\\?["'`](?P<quoted>[^"'`\n\x1a]{2,255}[^"'`\n\\\x1a])\\?["'`]"""
_BARE = r"""(?P<bare>(?:[^\s"'`,;&\\\x1a]|&(?!\w{1,40}=)){2,4096}[^\s"'`,;&\\.:*)}\]?\x1a])"""
_VARIABLE = re.compile(r"[A-Za-z]+(?:[_.-][A-Za-z]+)*")


@briefly_cached(max_characters=80_000)
def _names_a_secret(name: str) -> bool:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return bool(_SECRET_KEY.search(name)) and not _NOT_SECRET_KEY.search(name)


def is_secret_key(key: str) -> bool:
    """Whether whatever a JSON object holds under this key is a credential."""
    return _names_a_secret(key[-40:])


def is_secret_flag(word: str) -> bool:
    """Whether the next word of a command line is a credential."""
    return _SECRET_FLAG.fullmatch(word) is not None and not _NOT_SECRET_KEY.search(word) and "-no-" not in word


def _looks_random(match: re.Match[str]) -> bool:
    """Not a hyphenated phrase or a row of x's that merely begins like a key."""
    tail = match[1][-20:]
    return not re.fullmatch(r"[a-z_-]*[_-][a-z_-]*|.*(?:xxxxx|XXXXX|[_-]HERE)", tail)


def _is_value(match: re.Match[str]) -> bool:
    return not _STAND_IN.search(match[match.lastindex or 0])


def _is_named_value(match: re.Match[str]) -> bool:
    """Tells "password: hunter2" from "the password is incorrect"."""
    lead = match.string[max(0, match.start() - 20) : match.start()] + match["name"]
    if not is_secret_key(lead) or not _is_value(match):
        return False
    value, name = match["quoted"] or match["bare"], match["name"].lower()
    if name in ("pin", "otp", "cvv", "cvv2", "cvc"):
        return value.isdigit() and len(value) <= 8
    if match["quoted"] and match["closing"] and name not in ("token", "cookie"):
        return True  # JSON kept as text is masked as it would be parsed.
    if not name.startswith(("pass", "pwd")):
        return len(value) >= 8 and " " not in value and not _is_wording(value)
    if match["quoted"]:
        return True
    return len(value) >= 4 and (match["link"] == "=" or not _is_wording(value)) and not re.match(r"\d\d?\W", value)


def _is_flags_value(match: re.Match[str]) -> bool:
    """Tells "--password hunter" from "the --password flag", and from a flag that takes no value."""
    value = match["quoted"] or match["bare"]
    if not is_secret_flag(match["name"]) or not _is_value(match) or value[0] in "-$|>":
        return False
    if not re.search("pass|pw|pin|otp", match["name"], re.IGNORECASE) and _is_wording(value):
        return False
    return len(value) >= 4 and not _ABOUT_A_FLAG.fullmatch(value)


def _is_under_a_secret_name(match: re.Match[str]) -> bool:
    return is_secret_key(match["name"]) and _is_value(match)


def _is_wording(value: str) -> bool:
    return bool(_VARIABLE.fullmatch(value)) and len(re.findall(r"[a-z][A-Z]", value)) < 3


def has_credential(text: str) -> bool:
    """Whether the text holds a value whose form alone shows that it is a credential."""
    return any(
        rule.accept is None or rule.accept(match) for rule in _KNOWN_BY_FORM for match in rule.pattern.finditer(text)
    )


_KNOWN_BY_FORM = (
    Rule(
        kind="secret",
        hint=r"PRIVATE KEY",
        pattern=re.compile(
            r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:[A-Za-z0-9+/=\s\\:,.]|-(?!----)){16,}+"
            r"(?:-----END [A-Z ]{1,40}-----)?"
        ),
    ),
    *(
        Rule(
            kind="secret",
            hint=rf"(?:{prefix}){alphabet}{{10}}",
            pattern=re.compile(rf"{START}((?:{prefix}){alphabet}{{{length},}}+)"),
            accept=_looks_random,
        )
        for prefix, alphabet, length in _PREFIXED
    ),
    Rule(
        kind="secret",
        hint=r"\.eyJ",
        pattern=re.compile(rf"{START}(?<![_-])eyJ{_TOKEN}{{8,2000}}+\.eyJ{_TOKEN}{{4,}}+\.{_TOKEN}*+"),
    ),
    Rule(
        kind="secret",
        hint=r"://[^ /@:]*:[^ /]+@",
        pattern=re.compile(r"://[^\s/@:]{0,128}+:([^\s/\x1a]{1,256})@(?=[\w\[])"),
        accept=lambda match: _is_value(match) and match[1].lower() not in ("password", "pass"),
    ),
    Rule(
        kind="secret",
        hint=r"(?:[Bb]earer|Basic) [A-Za-z0-9._~+/-]{12}",
        pattern=re.compile(r"(?:[Bb]earer|(?<=ion: )Basic|(?<=[\"'])Basic|^Basic) ([A-Za-z0-9._~+/-]{11,}[\w]=*)"),
        accept=lambda match: _is_value(match) and not _is_wording(match[1]),
    ),
)
RULES = (
    *_KNOWN_BY_FORM,
    Rule(
        kind="secret",
        hint=rf"""(?i:{_NAMES})[\\"'*` ]*(?:[:=]|(?i:is|was|to|for) )""",
        pattern=re.compile(
            rf"""(?P<name>{_NAMES})(?P<closing>\\?["'])?[*`]{{0,3}}+"""
            r"(?P<link> {0,8}(?:=>|[:=])|(?: for(?: [\w@.-]{1,40}){1,3})? (?:is(?: now)?|was|to)(?=[ :]):?)"
            r"[\s*]{0,8}+"
            rf"(?:{_QUOTED}|{_BARE})",
            re.IGNORECASE | re.ASCII,
        ),
        accept=_is_named_value,
    ),
    Rule(  # --password VALUE, also as a list of words in JSON
        kind="secret",
        hint=rf"""(?i:{_FLAG})(?:[ =]|\\*["'],)""",
        pattern=re.compile(
            rf"""(?<![\w-])(?P<name>{_FLAG})(?: {{1,4}}|=|\\?["'], ?(?=\\?["']))(?!-)(?:{_QUOTED}|{_BARE})""",
            re.IGNORECASE | re.ASCII,
        ),
        accept=_is_flags_value,
    ),
    Rule(  # mysql -pVALUE and curl -u user:VALUE
        kind="secret",
        hint=r"mysql.* -p|curl.* (?:-u|--user) ",
        pattern=re.compile(
            r"""(?:mysql[^\n|;]{0,200}? -p|curl[^\n|;]{0,200}? (?:-u|--user) \\?["']?[^\s:]{1,64}:)"""
            rf"(?:{_QUOTED}|{_BARE})"
        ),
        accept=lambda match: _is_value(match) and match[match.lastindex or 0].lower() not in ("password", "pass"),
    ),
    Rule(  # <password>VALUE</password>
        kind="secret",
        hint=rf"<[\w:.-]*(?i:{_NAMES})s?[ >]",
        pattern=re.compile(
            r"<(?P<name>[\w:.-]{3,60}+)(?: [^<>]{0,200}+)?>\s{0,40}+(?:<!\[CDATA\[)?"
            r"([^<\s\x1a](?:[^<\n\x1a]{0,4096}?[^<\s\x1a])??)(?:\]\]>)?\s{0,40}+</(?P=name)>"
        ),
        accept=_is_under_a_secret_name,
    ),
    Rule(  # name: DB_PASSWORD, value: VALUE, in JSON, YAML or XML's attributes
        kind="secret",
        hint=rf"""(?i:(?:{_NAMES})s?(?:[\s,"']|\\+[nrt"])+(?:parameter)?value)""",
        pattern=re.compile(
            r"""(?:name|key)\\?["']? ?[:=] ?\\?["']?(?P<name>[\w./-]{3,80}+)\\?["']?,?(?:\s|\\n){0,40}+"""
            rf"""\\?["']?(?:parameter)?value\\?["']? ?[:=] ?(?:{_QUOTED}|{_BARE})""",
            re.IGNORECASE | re.ASCII,
        ),
        accept=_is_under_a_secret_name,
    ),
)
