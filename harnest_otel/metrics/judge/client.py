"""Chat completions and embeddings through the `openai` SDK, which is imported at the first call."""

import json
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from harnest_otel.config import Judge
from harnest_otel.metrics.judge import replies
from harnest_otel.metrics.judge.attempts import Rephrased, paid
from harnest_otel.metrics.judge.endpoint import Endpoint
from harnest_otel.metrics.judge.errors import JudgeError, refusal
from harnest_otel.metrics.judge.per_loop import per_loop
from harnest_otel.metrics.protocol import PaidCall
from harnest_otel.model import Failure, Reason

if TYPE_CHECKING:
    from openai import AsyncOpenAI

_TEMPLATE_TOKENS = 256
"""Room for what a server's chat template adds."""
_SCHEMA_REFUSALS = (400, 422, 500, 501)
_WANTS_NEW_NAME = re.compile(r"supported.*max_completion_tokens", re.IGNORECASE | re.DOTALL)
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def token_bound(*texts: str) -> int:
    """No tokeniser makes more tokens than there are bytes."""
    return _TEMPLATE_TOKENS + sum(len(text.encode(errors="surrogatepass")) for text in texts)


class JudgeClient:
    """One model at the environment's endpoint. Raises ConfigError without credentials; its calls raise JudgeError."""

    def __init__(self, model: str, settings: Judge) -> None:
        self.model = model
        self.endpoint = Endpoint.from_environment()
        self._settings = settings
        # OpenAI's reasoning models refuse the old name, and many other servers ignore the new one.
        self._limit_name = "max_completion_tokens" if self.endpoint.is_openai else "max_tokens"
        self._takes_schemas = True

    async def complete(
        self,
        prompt: str,
        *,
        system: str | None = None,
        options: Mapping[str, Any] | None = None,
        schema: Mapping[str, Any] | None = None,
    ) -> str:
        """The whole reply, never empty or cut, without any thinking.

        `options` are chat completion parameters. `schema` is passed only to a server that takes one, so the prompt
        must state the format too.
        """
        said = {"system": system, "user": prompt}
        messages = [{"role": role, "content": _sendable(text)} for role, text in said.items() if text]
        parameters = dict(options or {})
        limit = parameters.pop("max_tokens", self._settings.max_output_tokens)
        if schema and self._takes_schemas:
            parameters["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        sent = token_bound(prompt, system or "", json.dumps(parameters))
        # Before the call's clock starts, because the first use loads the SDK.
        create = (await per_loop(self.endpoint, self._connect)).chat.completions.with_raw_response.create

        async def send(call: PaidCall) -> str:
            body: dict[str, Any] = {"model": self.model, "messages": messages, self._limit_name: limit, **parameters}
            try:
                reply = await self._post(call, create, body)
            except JudgeError as error:
                if "max_tokens" in body and _WANTS_NEW_NAME.search(error.said):
                    self._limit_name = "max_completion_tokens"
                    raise Rephrased from None
                if error.status in _SCHEMA_REFUSALS and parameters.pop("response_format", None):
                    raise Rephrased from None
                raise
            if schema and "response_format" not in body:
                self._takes_schemas = False
            return replies.completion(reply, call)

        bounds = PaidCall(model=self.model, max_input_tokens=sent, max_output_tokens=limit)
        return await paid(bounds, self._settings, send)

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """One finite vector for each text, in order."""
        bounds = PaidCall(model=self.model, max_input_tokens=token_bound(*texts) + 4 * len(texts), max_output_tokens=0)
        body = {"model": self.model, "input": [_sendable(text) for text in texts], "encoding_format": "float"}
        create = (await per_loop(self.endpoint, self._connect)).embeddings.with_raw_response.create

        async def send(call: PaidCall) -> list[list[float]]:
            reply = await self._post(call, create, body)
            return replies.embeddings(reply, call, len(texts))

        return await paid(bounds, self._settings, send)

    async def _post(self, call: PaidCall, create: Callable[..., Awaitable[Any]], body: Mapping[str, Any]) -> bytes:
        import openai

        endpoint = self.endpoint
        signed = endpoint.key or any(name.lower() == "authorization" for name, _ in endpoint.headers)
        try:
            response = await create(**body, extra_headers=None if signed else {"Authorization": openai.Omit()})
        except openai.APIStatusError as error:
            call.status = "rejected"
            said = endpoint.without_secrets(error.response.text[:4000])
            retry_after = error.response.headers.get("retry-after")
            raise refusal(f"The judge {self.model}", error.status_code, said, retry_after) from None
        except openai.APIConnectionError as error:
            if type(error.__cause__).__name__ == "ConnectError":
                call.status = "rejected"
            away = Failure(Reason.JUDGE_UNAVAILABLE, f"The judge at {endpoint.host} could not be reached.")
            raise JudgeError(away, said=endpoint.without_secrets(repr(error.__cause__))) from None
        call.status = "ok"
        return bytes(response.content)

    def _connect(self) -> "AsyncOpenAI":
        import openai

        headers = {name.title(): value for name, value in self.endpoint.headers}
        return openai.AsyncOpenAI(
            base_url=self.endpoint.base_url,
            api_key=self.endpoint.key or "unused",
            default_headers=headers,
            max_retries=0,
            timeout=None,
            # A redirect would carry trace text to a host that the user did not configure.
            http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
        )


def _sendable(text: str) -> str:
    """Half an emoji, as a JSON escape in a trace can hold, has no UTF-8 form."""
    return _SURROGATE.sub("\ufffd", text)
