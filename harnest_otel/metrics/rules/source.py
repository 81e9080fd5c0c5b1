"""`rule` and `follows_instructions` as a source of metrics."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b

from harnest_otel.config import Config, CriterionConfig
from harnest_otel.config.spelling import fold_metric
from harnest_otel.metrics import trajectory
from harnest_otel.metrics.harness.judge_options import judge_for
from harnest_otel.metrics.harness.replies import parse
from harnest_otel.metrics.judge import JudgeModel
from harnest_otel.metrics.judge.rehearsal import current_rehearsal
from harnest_otel.metrics.protocol import Built, Request, Source
from harnest_otel.metrics.rules import prompt
from harnest_otel.metrics.rules.shared_call import shared_reply
from harnest_otel.metrics.rules.verdicts import evaluation
from harnest_otel.model import Backend, Case, ConfigError, Evaluation, MetricInfo, Need, Reason, Skip
from harnest_otel.model.cures import RAISE_LIMITS

MAX_RULES = 30
"""Each takes about a hundred tokens of the one reply."""
MAX_PROMPT_CHARACTERS = 1_000_000

_info = partial(
    MetricInfo,
    source="rules",
    needs=(Need.USER_TEXT, Need.RESPONSE_OR_CALLS),
    backend=Backend.JUDGE,
    default_threshold=1.0,
)
RULE = _info(name="rule", description="0 when the turn breaks the criterion's `rule`, which is written in plain words.")
FOLLOWS_INSTRUCTIONS = _info(
    name="follows_instructions", description="0 when the turn breaks one of the agent's own instructions."
)


@dataclass(slots=True, frozen=True)
class RuleMetric:
    name: str
    rules: dict[str, str]
    """The texts of all the rules that share this one's call, by the names of their criteria."""
    judge: JudgeModel
    judge_options: str

    async def evaluate(self, case: Case) -> Evaluation:
        invocation, own = case.invocation, self.rules[self.name]
        has_instructions = any(agent.instructions for agent in invocation.agents)
        if invocation.truncated:
            return Skip(Reason.TRUNCATED, f"The sender cut text that the metric needs. {RAISE_LIMITS}")
        if own == prompt.OWN_INSTRUCTIONS and not has_instructions:
            return Skip(Reason.NO_CONTENT, "The agent's instructions were not recorded.")
        asked = {name: text for name, text in self.rules.items() if has_instructions or text != prompt.OWN_INSTRUCTIONS}
        texts = list(dict.fromkeys(asked.values()))
        system, record = prompt.system_prompt(texts), prompt.record(invocation)
        if len(record) > MAX_PROMPT_CHARACTERS:
            return Skip(Reason.TOO_LONG, f"The prompt would have over {MAX_PROMPT_CHARACTERS:,} characters.")
        digest = blake2b(f"{system}\0{record}".encode(errors="replace")).digest()
        rehearsed = current_rehearsal() is not None
        key = (invocation.trace_id, invocation.span_id, digest, self.judge.model, self.judge_options, rehearsed)
        ask = partial(self.judge.complete, record, system=system, schema=prompt.reply_schema(len(texts)))
        reply = await shared_reply(key, self.name, set(asked), ask)
        verdicts = parse(reply, prompt.reply_schema(len(texts), lenient=True))
        return evaluation(own, verdicts[f"rule_{texts.index(own) + 1}"], invocation)


class RuleSource:
    def catalogue(self, config: Config) -> Iterable[MetricInfo]:
        return [RULE, FOLLOWS_INSTRUCTIONS]

    def build(self, info: MetricInfo, request: Request) -> Built:
        criterion, place = request.criterion, f"criteria.{request.name}"
        if info is RULE and not (criterion.rule or "").strip():
            raise ConfigError(f"{place}.rule: write the rule here, in plain words")
        if criterion.expected is not None:
            raise ConfigError(f"{place}.expected: a rule compares with no expected value")
        if unknown := [option for option in criterion.options if option != "judge_model_options"]:
            raise ConfigError(f"{place}.{unknown[0]}: a rule takes no option but judgeModelOptions")
        together = request.settings.criteria | {request.name: criterion}
        rules = {
            name: text
            for name, other in together.items()
            if other.options == criterion.options and (text := _rule_of(name, other, request.config))
        }
        if len(rules) > MAX_RULES:
            raise ConfigError(f"{place}: one judge takes at most {MAX_RULES} rules for an agent, not {len(rules)}")
        judge = judge_for(criterion.options.get("judge_model_options"), request)
        return Built(
            metric=RuleMetric(request.name, rules, judge, repr(criterion.options)),
            info=info,
            # The other rules stay out of it, so that adding one keeps the baselines of the rest.
            fingerprint={"rule": rules[request.name], "revision": prompt.REVISION, "trajectory": trajectory.REVISION},
            judge_model=judge.model,
            judge_calls=int(request.name == next(iter(rules))),
            services=(judge,),
        )


def _rule_of(name: str, criterion: CriterionConfig, config: Config) -> str | None:
    metric = criterion.metric or name
    if criterion.rule is not None:
        return " ".join(criterion.rule.split())
    is_custom = metric in config.custom_metrics or metric in criterion.custom_metrics
    return (
        prompt.OWN_INSTRUCTIONS
        if fold_metric(metric) == fold_metric(FOLLOWS_INSTRUCTIONS.name) and not is_custom
        else None
    )


SOURCE: Source = RuleSource()
