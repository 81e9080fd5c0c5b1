"""Why an invocation got no score, and what to change so that the next one does."""

from harnest_otel.metrics.goldens.matching import EXPECTED_RESPONSE, EXPECTED_TOOL_CALLS
from harnest_otel.model import Lack, Reason
from harnest_otel.model.cures import RAISE_LIMITS

WAITING = "waiting"
WAITING_FOR_CONVERSATION = "waiting_for_conversation"
JUDGE_FAILING = "judge_failing"
HELD_BACK = "held_back"
NOT_APPLIED = "not_applied"
OTHER_VERSION = "other_version"

CURES: dict[str, tuple[str, str]] = {
    Reason.NO_CONTENT: ("No text was recorded", "Switch on the instrumentation's capture of message content."),
    Reason.NO_RESPONSE: ("The agent gave no answer", "Look at why these invocations ended without a final response."),
    Reason.NO_GOLDEN: (
        "No expected answer matched",
        f"Add a case to `eval_sets`, set `{EXPECTED_RESPONSE}` or `{EXPECTED_TOOL_CALLS}` on the span, or "
        "give the criterion a fixed `expected`.",
    ),
    Reason.NO_CONTEXT: (
        "Nothing to check the answer against",
        "Nothing was retrieved and no tool result was recorded. If tools did run, record their results.",
    ),
    Reason.NO_TOOL_CALLS: ("No tool ran", "Nothing to change, unless the agent does call tools: then instrument them."),
    Reason.NO_TOOL_SCHEMA: (
        "The tools' schemas were not recorded",
        "Have the instrumentation record tool definitions, as in `gen_ai.tool.definitions`.",
    ),
    Reason.NO_USAGE: (
        "No token counts, or no price",
        "Have the model report its usage, and add any model without a price under `prices`.",
    ),
    Reason.NO_CONVERSATION: ("No conversation id", "Set `gen_ai.conversation.id` on the agent's span."),
    Reason.NO_SCENARIO: ("No scenario matched", "Add an eval case that has a `conversationScenario` to `eval_sets`."),
    Reason.NOT_APPLICABLE: ("The metric had nothing to score", "Nothing to change. Each invocation's result says why."),
    Reason.INCOMPLETE: (
        "Some spans never arrived, or were not understood",
        "Check that the agent flushes its spans before it exits and that nothing on the way drops them. For long "
        "invocations, raise `assembly.max_wait_seconds`.",
    ),
    Reason.TRUNCATED: ("The sender cut the text", RAISE_LIMITS),
    Reason.NOT_LAST_TURN: ("Not a conversation's last turn", "Nothing to change. The last turn carries the score."),
    Reason.TOO_LONG: (
        "Too long to evaluate",
        "For a judged criterion, choose a judge with a larger context. Each invocation's result names the limit.",
    ),
    Reason.NOT_SAMPLED: (
        "Left out of the sample",
        "Rates allow for this. For narrower intervals, raise `sampling.rate` or the criterion's `sample_rate`.",
    ),
    HELD_BACK: (
        "Held back so that the budget lasts",
        "The sampling rate asks for more than `judge.budget` can pay for. Rates allow for this. For more scores, "
        "raise the budget, or choose a cheaper judge.",
    ),
    Reason.BUDGET: ("The judge's budget was spent", "Raise `judge.budget`, or lower `sampling.rate`."),
    Reason.EXPIRED: (
        "Waited too long in the queue",
        "Check that the judge is up. Raise `judge.max_concurrency` or `judge.queue_seconds`, or add a replica.",
    ),
    Reason.CRITERION_CHANGED: (
        "The criterion changed while they waited",
        "Run `harnest-otel backfill` to score them with the new one.",
    ),
    WAITING: (
        "Waiting for the judge or a worker",
        "If this keeps growing, check the judge with `harnest-otel check --judge` and raise `judge.max_concurrency`.",
    ),
    JUDGE_FAILING: (
        "Calls to the judge are failing",
        "`harnest-otel check --judge` makes one call and names the error. Jobs wait for `judge.queue_seconds`.",
    ),
    WAITING_FOR_CONVERSATION: (
        "Waiting for the conversation to end",
        "It is scored `assembly.conversation_idle_seconds` after its last turn.",
    ),
    OTHER_VERSION: (
        "Another version of the criterion applied",
        "Its settings, threshold or judge have changed since. `harnest-otel backfill` scores them with this version.",
    ),
    NOT_APPLIED: (
        "No outcome counted",
        "They came before the criterion was configured, matched an override without it, or were scored seconds ago. "
        "`harnest-otel backfill` scores stored traffic.",
    ),
    Reason.JUDGE_UNAVAILABLE: (
        "The judge did not answer",
        "Check `OPENAI_BASE_URL` and the judge's rate limits. `harnest-otel check --judge` makes one call.",
    ),
    Reason.JUDGE_REJECTED: (
        "The judge refused the request",
        "Check `OPENAI_API_KEY`, the account's quota and the base URL. `harnest-otel check --judge` makes one call.",
    ),
    Reason.JUDGE_FILTERED: (
        "The judge's content filter blocked it",
        "Read these invocations: a filter blocks the text that is most likely to be unsafe. "
        "To score them, choose a judge without a filter.",
    ),
    Reason.JUDGE_UNPARSEABLE: (
        "The judge's reply could not be read",
        "Choose a stronger judge model, or raise `judge.max_output_tokens`.",
    ),
    Reason.TIMEOUT: ("The evaluation took too long", "Raise `judge.timeout_seconds`, or choose a faster judge."),
    Reason.METRIC_ERROR: ("The metric went wrong", "Each invocation's result names the error."),
}

LACK_BEHIND: dict[str, Lack] = {
    Reason.NO_CONTENT: Lack.CONTENT,
    Reason.NO_CONTEXT: Lack.TOOL_RESULTS,
    Reason.NO_USAGE: Lack.TOKENS,
    Reason.NO_CONVERSATION: Lack.CONVERSATION_ID,
}
"""Where the agent's own instrumentation has this gap, the gap's cure is the exact one."""
