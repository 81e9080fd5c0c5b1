"""The one OpenAI-compatible client that all metrics share, and the path that every paid call takes."""

from harnest_otel.metrics.judge.attempts import Spending, longest_call_seconds, paid, spending
from harnest_otel.metrics.judge.client import JudgeClient, token_bound
from harnest_otel.metrics.judge.endpoint import judge_model
from harnest_otel.metrics.judge.errors import JudgeError, refusal, unparseable

__all__ = [
    "JudgeClient",
    "JudgeError",
    "Spending",
    "judge_model",
    "longest_call_seconds",
    "paid",
    "refusal",
    "spending",
    "token_bound",
    "unparseable",
]
