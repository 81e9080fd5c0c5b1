"""Refuses a config that holds a credential. It runs before anything that could quote a value."""

import re

from harnest_otel.config.document import ConfigNode, KeyPath
from harnest_otel.config.spelling import fold
from harnest_otel.redact.secrets import SECRET_NAMES, has_credential

_KEY = re.compile(rf"(?:{SECRET_NAMES}|^token|accesskeyid)$")
_HEADER = re.compile(r"auth|key|token|secret|cookie|password|signature")
_IN_URL = re.compile(r"^[^?#]*@|[?&][\w-]{0,40}(key|token|secret|password|sig|signature|auth)=", re.IGNORECASE)
# Below these are the user's own words, such as a pattern named `api_key` or a rubric with a made-up password.
_DATA = frozenset(
    {
        "patterns",
        "attributes",
        "expected",
        "forbidden",
        "rubrics",
        "rule",
        "schema",
        "responseschema",
        "responsejsonschema",
    }
)
_NAMES = frozenset({"criteria", "custommetrics", "prices"})

_ADVICE = (
    "this looks like a credential, and credentials come only from the environment (OPENAI_API_KEY, GOOGLE_API_KEY, "
    "HARNEST_OTEL_JUDGE_HEADERS, HARNEST_OTEL_FORWARD_HEADERS). Remove it from the file"
)


def refuse_credentials(node: ConfigNode, keys: KeyPath = ()) -> None:
    if isinstance(node.value, dict):
        for key, child in node.value.items():
            if has_credential(key):
                raise child.error(keys, _ADVICE)
            refuse_credentials(child, (*keys, key))
    elif isinstance(node.value, list):
        for index, child in enumerate(node.value):
            refuse_credentials(child, (*keys, index))
    elif node.value and node.value is not True and _is_credential(node.text, keys):
        raise node.error(keys, _ADVICE)


def _is_credential(text: str, keys: KeyPath) -> bool:
    *above, parent, key = ["", "", *(fold(key) for key in keys if isinstance(key, str))]
    if _DATA.intersection([*above, parent, key]):
        return False
    if has_credential(text):
        return True
    if parent in _NAMES:
        return False
    if key.endswith(("url", "endpoint")):
        return bool(_IN_URL.search(text))
    if parent.endswith("headers") or key.endswith("headers"):
        return bool(_HEADER.search(text.lower() if key.endswith("headers") else key))
    return bool(_KEY.search(key))
