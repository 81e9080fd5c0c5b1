"""The judges that metrics share, and the path that every paid call takes."""

from harnest_otel.metrics.judge.attempts import EvaluationCalls, longest_call_seconds, paid, paying
from harnest_otel.metrics.judge.base import JudgeModel
from harnest_otel.metrics.judge.client import EmbeddingsClient, JudgeClient
from harnest_otel.metrics.judge.endpoint import judge_model
from harnest_otel.metrics.judge.errors import JudgeError, refusal, unparseable
from harnest_otel.metrics.judge.tokens import token_bound

__all__ = [
    "EmbeddingsClient",
    "EvaluationCalls",
    "JudgeClient",
    "JudgeError",
    "JudgeModel",
    "judge_model",
    "longest_call_seconds",
    "paid",
    "paying",
    "refusal",
    "token_bound",
    "unparseable",
]
