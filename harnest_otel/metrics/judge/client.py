"""Chat completions and embeddings at the OpenAI-compatible endpoint. The `openai` SDK is imported at the first call."""

import json
import logging
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Any

from harnest_otel.config import Judge
from harnest_otel.metrics.judge import replies
from harnest_otel.metrics.judge.attempts import Rephrased, paid
from harnest_otel.metrics.judge.base import PROBE, JudgeModel, sendable
from harnest_otel.metrics.judge.endpoint import Endpoint, provider_url
from harnest_otel.metrics.judge.errors import JudgeError, refusal
from harnest_otel.metrics.judge.per_loop import per_loop
from harnest_otel.metrics.judge.rehearsal import current_rehearsal
from harnest_otel.metrics.judge.tokens import token_bound
from harnest_otel.metrics.protocol import PaidCall
from harnest_otel.model import ConfigError, Failure, Reason
from harnest_otel.model.calls import CallStatus
from harnest_otel.model.names import is_bedrock_id, is_local_tag

if TYPE_CHECKING:
    from openai import AsyncOpenAI

logger = logging.getLogger(__name__)

_SCHEMA_REFUSALS = (400, 422, 500, 501)
_WANTS_NEW_NAME = re.compile(r"supported.*max_completion_tokens", re.IGNORECASE | re.DOTALL)
_ALSO_CALLED = {"reasoning_effort": "thinking", "stop": "stop_?sequences"}


class JudgeClient(JudgeModel):
    """One model at the environment's endpoint. `options` are chat completion parameters, and `system` a message."""

    def __init__(self, model: str, settings: Judge, options: Mapping[str, Any] | None = None) -> None:
        self.model = model
        self._settings = settings
        self._options = dict(options or {})
        self._system: str | None = self._options.pop("system", None)
        self._limit: int = self._options.pop("max_tokens", settings.max_output_tokens)
        self._wants_new_limit = False
        self._refused: set[str] = set()

    @property
    def provider(self) -> str | None:
        return provider_url()

    @cached_property
    def endpoint(self) -> Endpoint:
        endpoint = Endpoint.from_environment()
        if endpoint.is_openai and (is_bedrock_id(self.model) or is_local_tag(self.model)):
            raise ConfigError(f"{self.model} is not one of OpenAI's models. Set OPENAI_BASE_URL to its server.")
        return endpoint

    def connect(self) -> None:
        # OpenAI's reasoning models refuse the old name, and many other servers ignore the new one.
        self._wants_new_limit |= self.endpoint.is_openai

    async def _complete(self, prompt: str, system: str | None, schema: Mapping[str, Any] | None) -> str:
        self.connect()
        said = {"system": system or self._system, "user": prompt}
        messages = [{"role": role, "content": text} for role, text in said.items() if text]
        whole_prompt = "\n".join(message["content"] for message in messages)
        wanted = dict(self._options)
        if schema:
            wanted["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        left_out = set(self._refused)
        # This comes before the call's clock starts, because the first use loads the SDK.
        create = (await self._sdk()).chat.completions.with_raw_response.create

        async def send(call: PaidCall) -> str:
            optional = {name: value for name, value in wanted.items() if name not in left_out}
            limit = {"max_completion_tokens" if self._wants_new_limit else "max_tokens": self._limit}
            try:
                reply = await self._post(call, create, {"model": self.model, "messages": messages} | limit | optional)
            except JudgeError as error:
                if "max_tokens" in limit and error.status and _WANTS_NEW_NAME.search(error.said):
                    self._wants_new_limit = True
                elif name := _refused_parameter(error, optional):
                    left_out.add(name)
                else:
                    raise
                call.status = error.call_status or call.status
                raise Rephrased from None
            self._remember(left_out)
            return replies.completion(reply, call, whole_prompt)

        return await paid(
            self._bounds(token_bound(whole_prompt, json.dumps(wanted)), self._limit), self._settings, send
        )

    async def shutdown_date(self) -> date | None:
        """Asks the server's list of models, which is free. Few servers but OpenAI's state a date, or have the list."""
        import openai

        try:
            listing = (await self._sdk()).models.with_raw_response.list
            response = await listing(extra_headers=self._headers(), timeout=min(self._settings.timeout_seconds, 10))
            dates = {model["id"]: model.get("shutdown_date") for model in json.loads(response.content)["data"]}
            return date.fromisoformat(dates[self.model][:10])
        except (openai.APIError, ValueError, LookupError, TypeError):
            return None

    def _remember(self, left_out: set[str]) -> None:
        """Only a call that succeeded without a parameter shows that the parameter was the cause."""
        for name in sorted(left_out - self._refused - {"response_format"}):
            logger.warning("The judge %s does not take %s, which is no longer sent.", self.model, name)
        self._refused |= left_out

    def _bounds(self, read: int, written: int) -> PaidCall:
        return PaidCall(model=self.model, provider=self.provider, max_input_tokens=read, max_output_tokens=written)

    async def _post(self, call: PaidCall, create: Callable[..., Awaitable[Any]], body: Mapping[str, Any]) -> bytes:
        import openai

        endpoint = self.endpoint
        try:
            response = await create(**body, extra_headers=self._headers())
        except openai.APIStatusError as error:
            said = endpoint.without_secrets(error.response.text)
            retry_after = error.response.headers.get("retry-after")
            raise refusal(f"The judge {self.model}", error.status_code, said, retry_after) from None
        except openai.APIConnectionError as error:
            if type(error.__cause__).__name__ == "ConnectError":
                call.status = CallStatus.REJECTED
            away = Failure(Reason.JUDGE_UNAVAILABLE, f"The judge at {endpoint.host} could not be reached.")
            raise JudgeError(away, said=endpoint.without_secrets(repr(error.__cause__))) from None
        call.status = CallStatus.OK
        return bytes(response.content)

    def _headers(self) -> dict[str, Any] | None:
        import openai

        signed = self.endpoint.key or any(name.lower() == "authorization" for name, _ in self.endpoint.headers)
        return None if signed else {"Authorization": openai.Omit()}

    async def _sdk(self) -> "AsyncOpenAI":
        return await per_loop(self.endpoint, self.endpoint.client)


class EmbeddingsClient(JudgeClient):
    async def probe(self) -> None:
        await self.embed([PROBE])

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Returns one finite vector for each text, in order."""
        if rehearsal := current_rehearsal():
            rehearsal.note(self, texts)
            return [[1.0] for _ in texts]
        body = {"model": self.model, "input": [sendable(text) for text in texts], "encoding_format": "float"}
        create = (await self._sdk()).embeddings.with_raw_response.create

        async def send(call: PaidCall) -> list[list[float]]:
            reply = await self._post(call, create, body)
            return replies.embeddings(reply, call, len(texts))

        return await paid(self._bounds(token_bound(*texts) + 4 * len(texts), 0), self._settings, send)


def _refused_parameter(error: JudgeError, sent: Mapping[str, Any]) -> str | None:
    """Returns the parameter that the error names, else the schema, which servers refuse in any words."""
    for name in sent if error.status in (400, 422) else ():
        spellings = filter(None, (name.replace("_", "[_. ]?"), _ALSO_CALLED.get(name)))
        if re.search(rf"\b({'|'.join(spellings)})\b", error.said, re.IGNORECASE):
            return name
    return "response_format" if "response_format" in sent and error.status in _SCHEMA_REFUSALS else None
