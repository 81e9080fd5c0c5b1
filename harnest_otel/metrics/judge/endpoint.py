"""Where the OpenAI-compatible endpoint is and how to sign in, read from the environment."""

import os
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlsplit

from harnest_otel.config.addresses import is_web_address
from harnest_otel.config.headers import headers_from
from harnest_otel.model import ConfigError

if TYPE_CHECKING:
    from openai import AsyncOpenAI

DEFAULT_MODEL = "gpt-6-luna"
HEADERS_VARIABLE = "HARNEST_OTEL_JUDGE_HEADERS"

_OPENAI = "https://api.openai.com/v1"
_HEADER_VALUE = re.compile(r"[ -~]*")


def judge_model(explicit: str | None = None) -> str:
    """Returns an explicit id, else `OPENAI_MODEL`, else the default, without an `openai/` prefix."""
    return (explicit or _variable("OPENAI_MODEL") or DEFAULT_MODEL).removeprefix("openai/")


def provider_url() -> str | None:
    """Returns the endpoint's scheme and host, which tell whose prices apply."""
    url = _variable("OPENAI_BASE_URL") or _OPENAI
    return f"{urlsplit(url).scheme}://{urlsplit(url).hostname}" if is_web_address(url) else None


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
        """It is safe to show, because it has no password, path or query."""
        return urlsplit(self.base_url).netloc.rpartition("@")[2]

    @property
    def is_openai(self) -> bool:
        return self.host == urlsplit(_OPENAI).netloc

    def without_secrets(self, text: str) -> str:
        for secret in filter(None, (self.key, *(value for _, value in self.headers))):
            text = text.replace(secret, "***")
        return text

    def client(self) -> "AsyncOpenAI":
        import openai

        # Azure's portal shows a deployment's whole address, with the route and `?api-version=`.
        url = urlsplit(self.base_url)
        query = dict(parse_qsl(url.query))
        headers = {"Api-Key": self.key} if self.key and "api-version" in query else {}
        return openai.AsyncOpenAI(
            base_url=url._replace(path=url.path.removesuffix("/chat/completions"), query="", fragment="").geturl(),
            api_key=self.key or "unused",
            default_headers=headers | {name.title(): value for name, value in self.headers},
            default_query=query,
            max_retries=0,
            timeout=None,
            # A redirect would carry trace text to a host that the user did not configure.
            http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
        )


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
