"""Where the judge is and how to sign in, read from the environment."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from harnest_otel.config.addresses import is_web_address
from harnest_otel.config.headers import headers_from
from harnest_otel.model import ConfigError

DEFAULT_MODEL = "gpt-4.1-mini"
HEADERS_VARIABLE = "HARNEST_OTEL_JUDGE_HEADERS"

_OPENAI = "https://api.openai.com/v1"
_HEADER_VALUE = re.compile(r"[ -~]*")


def judge_model(explicit: str | None = None) -> str:
    """An explicit id, else `OPENAI_MODEL`, else the default; without an `openai/` prefix."""
    return (explicit or _variable("OPENAI_MODEL") or DEFAULT_MODEL).removeprefix("openai/")


@dataclass(slots=True, frozen=True)
class Endpoint:
    base_url: str = field(repr=False)
    key: str = field(repr=False)
    headers: tuple[tuple[str, str], ...] = field(repr=False)

    @classmethod
    def from_environment(cls) -> "Endpoint":
        base_url, key = _variable("OPENAI_BASE_URL"), _variable("OPENAI_API_KEY")
        if not base_url and not key:
            raise ConfigError(
                "this metric needs a judge. Set OPENAI_API_KEY, or OPENAI_BASE_URL for an OpenAI-compatible server."
            )
        if base_url and not is_web_address(base_url):
            raise ConfigError("OPENAI_BASE_URL must be an http or https address, such as http://localhost:11434/v1.")
        if not _HEADER_VALUE.fullmatch(key):
            raise ConfigError("OPENAI_API_KEY holds a character that cannot be sent in a header.")
        return cls(base_url or _OPENAI, key, tuple(headers_from(HEADERS_VARIABLE).items()))

    @property
    def host(self) -> str:
        """Safe to show: no password, path or query."""
        return urlsplit(self.base_url).netloc.rpartition("@")[2]

    @property
    def is_openai(self) -> bool:
        return self.host == urlsplit(_OPENAI).netloc

    def without_secrets(self, text: str) -> str:
        for secret in filter(None, (self.key, *(value for _, value in self.headers))):
            text = text.replace(secret, "***")
        return text


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
