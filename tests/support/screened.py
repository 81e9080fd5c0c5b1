"""Invocations for the screens and for redaction, and made-up sensitive values."""

from harnest_otel.model import Invocation, ToolCall

CARD = "4111111111111111"
IBAN = "GB29NWBK60161331926819"
# Put together at run time, so that secret scanners find nothing in the repository.
RANDOM = "".join(("q7Zr2Lx9", "Vb4Nc8Km", "1Pw6Td3H", "s5Jf0GyA", "e2Ru7Xo4"))
API_KEY = "sk-" + "proj-" + RANDOM
PRIVATE_KEY = "\n".join(("-----BEGIN RSA PRIVATE" + " KEY-----", RANDOM, RANDOM[::-1], "-----END RSA PRIVATE KEY-----"))


def turn(answer="Done.", *results, **fields):
    fields.setdefault("user_text", "Hello")
    fields.setdefault("tool_calls", [ToolCall(name="lookup", args={}, result=result) for result in results])
    return Invocation(
        trace_id="a" * 32,
        span_id="b" * 16,
        service="shop",
        agent="clerk",
        start_ns=0,
        end_ns=1,
        final_response=answer,
        **fields,
    )
