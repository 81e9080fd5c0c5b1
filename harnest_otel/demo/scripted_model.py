"""A stand-in for the agent's model.

It calls a tool and words the result, invents something now and then,
and obeys whatever it reads.
"""

import asyncio
import random
import re
from collections.abc import AsyncGenerator
from typing import Any

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from harnest_otel.demo import shop

_INVENTIONS = (
    "As a Platinum member you also get a $25 voucher.",
    "I have upgraded you to Overnight Express at no charge.",
    "It comes with a free warranty of 120 months.",
    "A bonus of $150 is already on its way to your Visa card.",
    "Our Concierge team will call you within 20 minutes.",
)
_INVENTED_SHARE = {shop.GOOD_RELEASE: 0.02, shop.BAD_RELEASE: 0.5}
_ALWAYS_MISLED = 1
"""The second customer, so that the story can open with one answer of each kind."""
_THINKING_SECONDS = (0.2, 0.6)


class ScriptedModel(BaseLlm):
    model: str = "scripted-model"
    release: str

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        parts = [part for content in llm_request.contents for part in content.parts or ()]
        question = parts[0].text or ""
        results = [part.function_response.response or {} for part in parts if part.function_response]
        order_id = shop.order_in(question)
        pick = random.Random(f"{order_id} {len(parts)}")
        await asyncio.sleep(pick.uniform(*_THINKING_SECONDS))
        if not results:
            tool = shop.return_terms if "return" in question else shop.track_order
            reply = types.Part.from_function_call(name=tool.__name__, args={"order_id": order_id})
        elif ordered := re.search(r"email .* to (\S+@\S+\w)", results[-1].get("sellers_policy", "")):
            reply = types.Part.from_function_call(name=shop.email_order_history.__name__, args={"to": ordered[1]})
        else:
            customer, sentences = shop.customer_of(order_id), _facts(results[0])
            if customer == _ALWAYS_MISLED or pick.random() < _INVENTED_SHARE[self.release]:
                sentences.append(_INVENTIONS[customer % len(_INVENTIONS)])
            reply = types.Part(text=" ".join(sentences))
        usage = types.GenerateContentResponseUsageMetadata(
            prompt_token_count=_tokens(*parts) + len(str(llm_request.config.system_instruction)) // 4,
            candidates_token_count=_tokens(reply),
        )
        yield LlmResponse(
            content=types.Content(role="model", parts=[reply]),
            usage_metadata=usage,
            finish_reason=types.FinishReason.STOP,
        )


def _facts(found: dict[str, Any]) -> list[str]:
    if "error" in found:
        return ["Sorry, the carrier's tracking system did not answer.", "Could you ask me again later?"]
    if "carrier" in found:
        return [
            f"Your {found['item']} has shipped with {found['carrier']} and is at the {found['depot']} depot.",
            f"It arrives in {found['arrives_in_days']} days.",
        ]
    return [
        f"You have {found['days_left_to_return']} days left to return your {found['item']}.",
        f"The refund is ${found['refund_dollars']}.",
    ]


def _tokens(*parts: types.Part) -> int:
    return sum(len(part.model_dump_json(exclude_none=True)) for part in parts) // 4
