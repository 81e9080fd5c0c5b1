"""What `preset: agent` sends to a judge for each turn, and how much of it a provider's prompt cache could serve."""

from bisect import bisect
from os.path import commonprefix

from harnest_otel.demo.judge import ScriptedJudge

from .contenders import Ours
from .figures import Report
from .metering import QUIET_SECONDS
from .senders import send_bodies

_CONFIG = {"preset": "agent", "sampling": {"rate": 1}, "assembly": {"quiet_seconds": QUIET_SECONDS}}
_CRITERIA = ("task_completion", "follows_instructions", "prompt_injection")
_BATCHES = 8
_CHARACTERS_PER_TOKEN = 4
_SHORTEST_CACHED_TOKENS = 1024


def measure(report: Report) -> None:
    middle = len(report.conversations) // 2
    batches = report.conversations[middle : middle + report.sized(_BATCHES)]
    turns = sum(batch.turns for batch in batches)
    with ScriptedJudge() as judge, Ours(_CONFIG, judge.environment) as ours:
        send_bodies(ours, (batch.body for batch in batches))
        ours.wait_until(
            lambda: all(ours.total("harnest_evaluations_total", metric=name) >= turns for name in _CRITERIA),
            "judge every turn",
        )
        scored = [f"{ours.total('harnest_score_count', metric=name):.0f} for {name}" for name in _CRITERIA]
    prompts = [request.prompt for request in judge.requests]
    sent = sum(map(len, prompts))
    report.add(
        "Judge's input for a turn with preset: agent",
        f"{sent / turns / _CHARACTERS_PER_TOKEN:,.0f} tokens of {_CHARACTERS_PER_TOKEN} characters in "
        f"{len(prompts) / turns:.1f} calls; {_repeated(prompts) / sent:.0%} repeats the start of an earlier prompt "
        f"({turns} turns; scores: {', '.join(scored)})",
    )


def _repeated(prompts: list[str]) -> int:
    """Counts the characters with which each prompt begins as an earlier one did, if they are enough to be cached."""
    seen, total = list[str](), 0
    for prompt in prompts:
        place = bisect(seen, prompt)
        neighbours = seen[max(0, place - 1) : place + 1]
        shared = max((len(commonprefix([prompt, each])) for each in neighbours), default=0)  # noqa: RUF071
        total += shared if shared >= _SHORTEST_CACHED_TOKENS * _CHARACTERS_PER_TOKEN else 0
        seen.insert(place, prompt)
    return total
