"""Refuses a config that holds a credential. It runs before anything that could quote a value."""

import re

from harnest_otel.config.document import KeyPath, Node
from harnest_otel.config.spelling import fold

_KEY = re.compile(
    r"(apikey|accesskey(id)?|privatekey|secretkey|subscriptionkey|password|passwd|secret|credentials?|authorization"
    r"|(^|access|api|auth|bearer|session|refresh)token)$"
)
_HEADER = re.compile(r"auth|key|token|secret|cookie|password|signature")
_VALUE = re.compile(
    r"(?<![\w-])(?:sk-(?=[\w-]{0,200}\d)[\w-]{20}|AIza[\w-]{35}|ya29\.[\w-]{20}|AKIA[A-Z0-9]{16}|gh[pousr]_\w{30})"
    r"|\bBearer +(?=[\w.~+/-]{0,200}\d)[\w.~+/-]{16}"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----\s+[\w+/]{20}"
    r"|://[^\s/:@]{0,200}:[^\s/@]{1,200}@"
)
_IN_URL = re.compile(r"^[^?#]*@|[?&][\w-]{0,40}(key|token|secret|password|sig|signature|auth)=", re.IGNORECASE)
# Below these, keys are the user's own words: a pattern named `api_key` is not one.
_DATA = frozenset({"patterns", "attributes", "expected", "schema", "responseschema", "responsejsonschema"})
_NAMES = frozenset({"criteria", "custommetrics", "prices"})

_CURE = (
    "this looks like a credential, and credentials come only from the environment (OPENAI_API_KEY, GOOGLE_API_KEY, "
    "HARNEST_OTEL_JUDGE_HEADERS, HARNEST_OTEL_FORWARD_HEADERS). Remove it from the file"
)


def refuse_credentials(node: Node, keys: KeyPath = ()) -> None:
    if isinstance(node.value, dict):
        for key, child in node.value.items():
            if _VALUE.search(key):
                raise child.error(keys, _CURE)
            refuse_credentials(child, (*keys, key))
    elif isinstance(node.value, list):
        for index, child in enumerate(node.value):
            refuse_credentials(child, (*keys, index))
    elif node.value and node.value is not True and _is_credential(node.text, keys):
        raise node.error(keys, _CURE)


def _is_credential(text: str, keys: KeyPath) -> bool:
    *above, parent, key = ["", "", *(fold(key) for key in keys if isinstance(key, str))]
    if _VALUE.search(text):
        return True
    if parent in _NAMES or _DATA.intersection([*above, parent]):
        return False
    if key.endswith(("url", "endpoint")):
        return bool(_IN_URL.search(text))
    if parent.endswith("headers") or key.endswith("headers"):
        return bool(_HEADER.search(text.lower() if key.endswith("headers") else key))
    return bool(_KEY.search(key))
