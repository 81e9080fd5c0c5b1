"""Names from traffic, made fit for a label or a database column."""

import re
from hashlib import blake2b

from harnest_otel.model.brief_cache import briefly_cached

MAX_NAME_LENGTH = 200

_BEDROCK_ID = re.compile(
    r"(arn:aws[\w-]*:bedrock:.+/)?((global|us|us-gov|eu|apac|jp|au|ca)\.)?"
    r"(ai21|amazon|anthropic|cohere|deepseek|google|meta|minimax|mistral|moonshot(ai)?|nvidia|openai|qwen|writer|xai|zai)"
    r"\.[a-z].*"
)
# A UUID, a ULID, or a long run of hex digits or digits. Eight digits alone are more often a date.
_GENERATED_ID = re.compile(
    r"(?<![0-9A-Za-z])(?:"
    r"(?i:[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})"
    r"|[0-7][0-9A-HJKMNP-TV-Z]{25}"
    r"|(?![0-9]{8}(?![0-9a-f]))(?=[a-f]*[0-9])[0-9a-f]{8,}"
    r")(?![0-9A-Za-z])"
)


@briefly_cached(max_characters=100_000)
def without_ids(agent: str) -> str:
    """Gives one name to all the instances of an agent: `worker-<a UUID>` becomes `worker-{id}`."""
    return _GENERATED_ID.sub("{id}", agent)


def tidy(name: str) -> str:
    """Bounded, and free of the NUL that PostgreSQL refuses. Long names that differ stay different."""
    if len(name) > MAX_NAME_LENGTH:
        name = f"{name[: MAX_NAME_LENGTH - 17]}~{blake2b(name.encode(), digest_size=8).hexdigest()}"
    return name.replace("\0", "\ufffd")


def is_bedrock_id(model: str) -> bool:
    """Bedrock alone writes the maker before a dot, as in `global.anthropic.claude-sonnet-4-6`."""
    return bool(_BEDROCK_ID.fullmatch(model))


def is_local_tag(model: str) -> bool:
    """Ollama names a model with its size or variant after a colon, as in `deepseek-r1:8b`."""
    return bool(re.fullmatch(r"[\w.-]+:(\d+(\.\d+)?[bm]\b|\d+x\d+b|latest|instruct|q\d)[\w.-]*", model))
