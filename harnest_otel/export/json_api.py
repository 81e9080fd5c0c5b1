"""Posts JSON to another product's API, and says what its answer means for the outbox."""

import json
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harnest_otel.config.secrets import Secret
from harnest_otel.export.encoding import SCOPE
from harnest_otel.export.forwarder import Delivery
from harnest_otel.model import ConfigError

if TYPE_CHECKING:
    import httpx

_TIMEOUT_SECONDS = 10
_MAX_REPLY_BYTES = 2**20
_ABOUT_THE_CONTENT = (400, 413, 422)
"""Any other refusal, such as that of a key, can be put right, so what it refused stays in the queue."""


@dataclass(slots=True, frozen=True)
class ApiReply:
    delivery: Delivery
    """What the status alone says. Its detail is in our words, since the server's could quote a trace or a key."""
    status: int = 0
    body: bytes = b""

    def field(self, name: str) -> Any:
        try:
            return json.loads(self.body)[name]
        except (ValueError, LookupError, TypeError):
            return None


class JsonApi:
    def __init__(self, section: str, ca_file: Path | None, *, answers_json: bool = True) -> None:
        """Raises ConfigError."""
        # A process that only queues results is spared the library's memory.
        import httpx

        try:
            trust = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise ConfigError(f"{section}.ca_file: no certificate in {ca_file}: {error.strerror}") from error
        self._answers_json = answers_json
        headers = {
            "user-agent": f"{SCOPE.name}/{SCOPE.version}",
            "content-type": "application/json",
            "accept-encoding": "identity",
        }
        # A redirect would take the scores and the key to a host that the user did not name.
        self._client = httpx.Client(headers=headers, verify=trust, timeout=_TIMEOUT_SECONDS, follow_redirects=False)

    def post(self, url: str, body: bytes, headers: Mapping[str, bytes] | None = None) -> ApiReply:
        """Never raises."""
        import httpx

        sent = [(name.encode(), value) for name, value in (headers or {}).items()]
        try:
            with self._client.stream("POST", url, content=body, headers=sent) as response:
                reply = bytearray()
                for chunk in response.iter_raw():
                    reply += chunk
                    if len(reply) > _MAX_REPLY_BYTES:
                        break
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = str(error) if isinstance(error, httpx.ConnectError) else type(error).__name__
            return ApiReply(Delivery("retry", detail=f"no answer: {cause}"))
        return ApiReply(self._meaning(response), response.status_code, bytes(reply))

    def close(self) -> None:
        self._client.close()

    def _meaning(self, response: "httpx.Response") -> Delivery:
        detail = f"HTTP {response.status_code}"
        if response.is_success:
            if self._answers_json and response.headers.get("content-type", "").startswith("text/html"):
                return Delivery("retry", detail=f"{detail} with a web page: the address is not that of the API")
            return Delivery("delivered")
        if response.status_code in _ABOUT_THE_CONTENT:
            return Delivery("rejected", detail=detail)
        if response.status_code in (401, 403):
            detail += ": the key was refused"
        elif response.is_redirect:
            detail += ": redirects are not followed, so name the final address"
        delay = response.headers.get("retry-after", "")
        return Delivery("retry", detail=detail, retry_after=float(delay) if delay.isdecimal() else None)


def required_secret(variable: str, section: str) -> Secret:
    """Raises ConfigError."""
    if not (secret := Secret(variable)).text():
        raise ConfigError(f"{section}: set {variable}, or {variable}_FILE, in the environment")
    return secret
