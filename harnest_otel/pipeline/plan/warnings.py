"""What is valid in a config and still cannot do what its author wants."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from harnest_otel.config import AgentSettings, Match
from harnest_otel.metrics.adk.known import RUBRIC_TYPES
from harnest_otel.metrics.arguments import as_text
from harnest_otel.metrics.goldens.matching import CASE_ID, EXPECTED_RESPONSE, EXPECTED_TOOL_CALLS
from harnest_otel.model import Backend, Criterion, ModelCall, Need
from harnest_otel.pipeline.plan.profiles import Plan, Profile
from harnest_otel.rebuild import PriceBook
from harnest_otel.redact import Redactor

_GOLDENS = {
    Need.GOLDEN_RESPONSE: ("a golden response", EXPECTED_RESPONSE),
    Need.GOLDEN_TOOL_CALLS: ("golden tool calls", EXPECTED_TOOL_CALLS),
}
_EXPECTED_IS = {"contains": "keywords", "regex": "a pattern"}


def warnings(plan: Plan) -> list[str]:
    *overrides, top = plan.profiles
    redactor = Redactor(plan.config.redaction, b"only whether text changes matters")
    found = list(_of_profile(top, redactor))
    for index, profile in enumerate(overrides):
        found += [f"For {profile.name}: {text}" for text in _of_profile(profile, redactor) if text not in found]
        if earlier := next((each for each in overrides[:index] if _covers(each.match, profile.match)), None):
            found.append(f"The override for {profile.name} can never apply: that for {earlier.name} matches first.")
    found += _free_under_a_dollar_cap(plan)
    used = {criterion.info.name for profile in plan.profiles for criterion in profile.criteria.values()}
    defined = [plan.config.custom_metrics]
    defined += [each.custom_metrics for profile in plan.profiles for each in profile.settings.criteria.values()]
    unused = dict.fromkeys(name for names in defined for name in names if name not in used)
    found += [f"custom_metrics.{name} never runs: no criterion names it." for name in unused]
    if not used:
        found.append("Nothing is scored: there are no criteria, and screens are off.")
    return found


def _free_under_a_dollar_cap(plan: Plan) -> list[str]:
    prices = PriceBook(plan.config.prices)
    capped = {
        criterion.judge_model
        for profile in plan.profiles
        if any(budget.usd_per_day is not None for budget in profile.limits.budgets.values())
        for criterion in profile.criteria.values()
    }
    return [
        f"`usd_per_day` does not limit calls to {model}: its price is 0. Use `calls_per_hour`, unless it is free."
        for model in sorted(filter(None, capped))
        if prices.cost(ModelCall(model=model, input_tokens=1000, output_tokens=1000)) == 0
    ]


def _of_profile(profile: Profile, redactor: Redactor) -> Iterator[str]:
    stated = _stated_by_eval_sets(profile)
    for criterion in profile.criteria.values():
        causes = [*_lacks(criterion, stated), _never_sampled(criterion, profile), _never_fails(criterion, profile)]
        causes.append(_masked(criterion, profile.settings, redactor))
        yield from (f"{criterion.name} {cause}" for cause in causes if cause)
    yield from profile.goldens.eval_sets.warnings
    for names in profile.goldens.alike():
        yield (
            f"The eval cases {_some(names)} ask the same and expect different things, so none of them can match. "
            f"Set {CASE_ID} on the span, or give each its own `sessionInput.userId`."
        )
    yield from _of_rubrics(profile)


def _of_rubrics(profile: Profile) -> Iterator[str]:
    stated: dict[str | None, dict[str, None]] = defaultdict(dict)
    for case in profile.goldens.eval_sets.cases:
        for rubric in (rubric for _, golden in case.turns for rubric in golden.rubrics):
            stated[rubric.get("type")][f"{rubric['rubric_id']} of {case.name}"] = None
    judged = {name: kind for name, each in profile.criteria.items() if (kind := RUBRIC_TYPES.get(each.info.name))}
    for name, kind in judged.items():
        if kind not in stated and not profile.settings.criteria[name].options.get("rubrics"):
            yield f"{name} can never run: it has no `rubrics`, and no case in `eval_sets` has one of type {kind}."
    for unused in (kind for kind in stated if kind not in judged.values()):
        cause = f"no criterion takes the type {unused}" if unused else "ADK takes only rubrics that have a `type`"
        yield f"No judge is shown the rubric {_some(list(stated[unused]))}: {cause}."


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def _stated_by_eval_sets(profile: Profile) -> set[Need]:
    goldens = [golden for case in profile.goldens.eval_sets.cases for _, golden in case.turns]
    stated = {
        Need.GOLDEN_RESPONSE: any(golden.response for golden in goldens),
        Need.GOLDEN_TOOL_CALLS: any(golden.tool_calls is not None for golden in goldens),
        Need.SCENARIO: any(golden.scenario for golden in goldens),
    }
    return {need for need, is_stated in stated.items() if is_stated}


def _lacks(criterion: Criterion, stated: set[Need]) -> Iterator[str]:
    name, lacking = criterion.name, [need for need in criterion.info.needs if need not in stated]
    if Need.SCENARIO in lacking:
        yield "can never run: no case in `eval_sets` has a conversationScenario."
    if Need.GOLDEN_RESPONSE in criterion.info.needs and (what := _EXPECTED_IS.get(criterion.info.name)):
        otherwise = "skipped (no_golden)" if Need.GOLDEN_RESPONSE in lacking else "given the whole golden response"
        yield f"needs {what}, as `criteria.{name}.expected`. Until then it is {otherwise}."
        return
    for what, attribute in (_GOLDENS[need] for need in lacking if need in _GOLDENS):
        yield (
            f"needs {what}, and `eval_sets` has none. Add cases, or set `criteria.{name}.expected`. "
            f"Until then it is skipped (no_golden), except where a span has {attribute}."
        )


def _never_sampled(criterion: Criterion, profile: Profile) -> str | None:
    if not criterion.info.paid:
        return "can never run in `serve`: its `sample_rate` is 0." if criterion.sample_rate == 0 else None
    sampling = profile.settings.sampling
    rate = sampling.rate if criterion.sample_rate is None else criterion.sample_rate
    if rate == 0 and not any(rule.rate for rule in sampling.rules):
        return "can never run in `serve`: its sampling rate is 0."
    if any(0 in (budget.usd_per_day, budget.calls_per_hour) for budget in profile.limits.budgets.values()):
        return "can never run in `serve`: the judge's budget is 0."
    return None


def _never_fails(criterion: Criterion, profile: Profile) -> str | None:
    if criterion.info.range and criterion.threshold == criterion.info.range[0]:
        return "can never fail: its threshold is the lowest possible score."
    settings = profile.settings.criteria.get(criterion.name)
    meant_to_fail = criterion.info.source == "adk" or (settings and settings.max_failure_rate is not None)
    if criterion.info.range and criterion.threshold is None and meant_to_fail:
        return "can never fail: it has no threshold, so it is only measured."
    return None


def _masked(criterion: Criterion, settings: AgentSettings, redactor: Redactor) -> str | None:
    if criterion.info.backend is Backend.SCREEN or criterion.reads_unmasked:
        return None
    written = settings.criteria[criterion.name]
    for key, value in (("expected", written.expected), ("forbidden", written.options.get("forbidden"))):
        if value is not None and redactor.text(text := as_text(value)) != text:
            return f"can never find its `{key}`: redaction masks that text before any answer is scored."
    return None


def _covers(earlier: Match | None, later: Match | None) -> bool:
    """Whether all that the later one matches is certain to meet the earlier one too."""
    if earlier is None or later is None or earlier.failed not in (None, later.failed):
        return False
    pairs = [
        (getattr(earlier, key), getattr(later, key)) for key in ("service", "environment", "agent", "model", "tool")
    ]
    pairs += [(globs, later.attributes.get(key, ())) for key, globs in earlier.attributes.items()]
    return all(not wide or (narrow and all(_within(glob, wide) for glob in narrow)) for wide, narrow in pairs)


def _within(glob: str, wider: tuple[str, ...]) -> bool:
    """Matching a glob as text is sound only when neither has `[...]` and the wider one has no `?`."""
    comparable = (each for each in wider if "?" not in each and "[" not in each + glob)
    return glob in wider or any(fnmatchcase(glob, each) for each in comparable)
