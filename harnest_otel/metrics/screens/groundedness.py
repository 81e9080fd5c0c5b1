"""How much of the answer its evidence supports, by words and numbers."""

from harnest_otel.metrics.screens.screen import Screen
from harnest_otel.metrics.screens.wording import FUNCTION_WORDS, words
from harnest_otel.model import Backend, Category, Evaluation, Invocation, MetricInfo, Need, Score


def _score(invocation: Invocation) -> Evaluation:
    sources = [invocation.user_text, *invocation.context, *invocation.history]
    sources += [agent.instructions for agent in invocation.agents] + [call.result for call in invocation.tool_calls]
    known = set(words(" ".join(map(str, sources)) + FUNCTION_WORDS))
    said = words(invocation.final_response or "")
    return Score(1 - sum(word not in known for word in said) / (len(said) + 3))


SCREEN = Screen(
    MetricInfo(
        name="groundedness",
        source="screen",
        description="How much of the answer's words and numbers the question, instructions, tool results and "
        "retrieved context support. It ranks traces and is no verdict.",
        needs=(Need.RESPONSE, Need.EVIDENCE),
        backend=Backend.SCREEN,
        category=Category.HALLUCINATION,
    ),
    _score,
)
