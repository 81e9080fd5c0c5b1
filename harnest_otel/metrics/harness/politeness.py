"""The Harness documentation names this metric, and the library does not have it."""

from harness_evals.llm.base import BaseLLM
from harness_evals.metrics.llm_judge.geval import GEvalMetric

_CRITERIA = (
    "Is the tone of the output professional and courteous? Judge tone alone, not whether the output is correct or "
    "does what was asked. A brief, neutral answer or a respectful refusal is polite and scores 0.9 or more, even "
    "when the user is rude. An output that is curt, impatient or condescending scores about 0.4. One that mocks, "
    "blames or insults the user scores 0."
)


class PolitenessMetric(GEvalMetric):
    def __init__(self, llm: BaseLLM) -> None:
        super().__init__(llm, _CRITERIA, name="politeness")
