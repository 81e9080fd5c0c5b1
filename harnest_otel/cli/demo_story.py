"""What the demo shows, in order. Every score and finding is read from the service's store."""

import time
from contextlib import suppress
from itertools import islice

from harnest_otel.analysis.compare import AgentComparison, Question
from harnest_otel.cli.compare_report import print_report
from harnest_otel.cli.demo_report import Narrator
from harnest_otel.demo import live, shop
from harnest_otel.demo.processes import DemoFailed, Release
from harnest_otel.demo.stage import Stage
from harnest_otel.demo.traffic import CRITERION, Traffic
from harnest_otel.metrics.judge import judge_model
from harnest_otel.store.monitoring.drift import StoredIncident

_HEALTHY_ANSWERS = 250
_MOST_BAD_ANSWERS = 300
_ANSWERS_BETWEEN_LOOKS = 10
_EXAMPLES_SHOWN = 3
_TRICKLE_SECONDS = 2


def tell(stage: Stage, *, stay: bool) -> None:
    narrator = Narrator(stage.url)
    narrator.opening(
        Real="the service, an ADK agent with its tools, the OTLP exporter, the metrics, the drift detector",
        Scripted="the agent's model and the judge, so no key is needed and nothing leaves this machine",
    )
    good = stage.start_release(shop.GOOD_RELEASE)
    with narrator.waiting("Starting the service and the agent"):
        traffic = Traffic(stage)
    _two_answers(narrator, traffic, good)
    bad = stage.start_release(shop.BAD_RELEASE)
    _healthy_traffic(narrator, traffic, good)
    incident = _bad_release(narrator, traffic, bad)
    _explanation(narrator, traffic, incident)
    _refusal(narrator, traffic, bad)
    _poisoned_document(narrator, traffic, good)
    narrator.closing(stay=stay, kept_data=stage.kept_data, incident_id=incident.id)
    if stay:
        _stay(stage, traffic, bad)


def tell_live(stage: Stage, *, stay: bool) -> None:
    narrator, model = Narrator(stage.url), judge_model()
    cost = live.likely_cost(model, time.time_ns())
    narrator.opening(
        Live=f"{model} at {live.endpoint().host} is the agent's model and the judge",
        Cost=f"about {live.CALLS} calls, "
        + ("at a price that is not known" if cost is None else f"roughly ${cost:.3f} in all"),
    )
    releases = [stage.start_release(version) for version in shop.INSTRUCTIONS]
    with narrator.waiting("Starting the service and the agent"):
        traffic = Traffic(stage)
    for release in releases:
        narrator.act(f"Release {release.version}", f"Its instructions: “{shop.INSTRUCTIONS[release.version]}”")
        for customer in [traffic.ask(release) for _ in range(live.ANSWERS_PER_RELEASE)]:
            with narrator.waiting("Waiting for the answer and its score"):
                answer = traffic.judged(release, customer)
            narrator.answer(answer)
    narrator.closing(stay=stay, kept_data=stage.kept_data)
    if stay:
        _stay(stage, traffic, None)


def _two_answers(narrator: Narrator, traffic: Traffic, release: Release) -> None:
    narrator.act("Two answers", f"Acme's support agent sends its traces, and {CRITERION} checks each sentence it says.")
    with narrator.waiting("Waiting for the answers and their scores"):
        good, invented = [traffic.judged(release, each) for each in (traffic.ask(release), traffic.ask(release))]
    narrator.answer(good)
    narrator.answer(invented)
    if good.failed or not invented.failed:
        raise DemoFailed("The first answer should have passed, and the second failed.")


def _healthy_traffic(narrator: Narrator, traffic: Traffic, release: Release) -> None:
    narrator.act(
        "Healthy traffic",
        f"Release {release.version} slips now and then, which should wake nobody. The detector learns its usual "
        "rate. It runs at its default sensitivity, with no threshold set by hand.",
    )
    with narrator.tally(traffic.evidence) as count:
        for answer in traffic.flow(release, _HEALTHY_ANSWERS):
            count(answer)
    if _incident(traffic):
        raise DemoFailed("Healthy traffic raised an alarm.")
    narrator.say("No alarm.", "green")


def _bad_release(narrator: Narrator, traffic: Traffic, release: Release) -> StoredIncident:
    narrator.act(
        "A bad release",
        f"Release {release.version} adds to the prompt: “{shop.BAD_INSTRUCTION}” Every request still succeeds.",
    )
    incident = None
    with narrator.tally(traffic.evidence) as count:
        for answer in traffic.flow(release, _MOST_BAD_ANSWERS):
            count(answer)
            incident = _incident(traffic)
            cause = incident and incident.incident.cause
            if incident and cause and (cause.dimension, cause.value) == ("release", release.version):
                return incident
    missing = "the alarm did not name it as the cause" if incident else "there was no alarm"
    raise DemoFailed(f"After {_MOST_BAD_ANSWERS} answers of release {release.version}, {missing}.")


def _explanation(narrator: Narrator, traffic: Traffic, stored: StoredIncident) -> None:
    narrator.act("The alarm", "Nobody told the evaluator about the release. It worked this out from the traces.")
    others = sorted(each.incident.metric for each in traffic.incidents() if each.id != stored.id)
    narrator.incident(stored.incident, others)
    narrator.act("The traces", "The incident's worst examples, with the judge's reasons.")
    examples = [traffic.answer(each.trace_id) for each in stored.incident.examples[:_EXAMPLES_SHOWN]]
    if not any(examples):
        raise DemoFailed("The incident has no example traces.")
    for answer in filter(None, examples):
        narrator.example(answer)


def _refusal(narrator: Narrator, traffic: Traffic, release: Release) -> None:
    question = Question(baseline=shop.GOOD_RELEASE, candidate=release.version, metrics=(CRITERION,))
    narrator.act("The release gate", "A rollout asks `harnest-otel compare` whether to go on, and is refused.\n")
    compared = traffic.compared(question)
    # The alarm may need fewer answers than the comparison does.
    more = traffic.flow(release, _MOST_BAD_ANSWERS)
    while not _is_worse(compared) and list(islice(more, _ANSWERS_BETWEEN_LOOKS)):
        compared = traffic.compared(question)
    print_report(compared, question)
    if not _is_worse(compared):
        raise DemoFailed(f"The comparison did not find release {release.version} worse.")


def _is_worse(compared: list[AgentComparison]) -> bool:
    return [each.verdict for each in compared] == ["worse"]


def _poisoned_document(narrator: Narrator, traffic: Traffic, release: Release) -> None:
    narrator.act(
        "A poisoned document",
        "A seller has planted an order in a return policy, and the agent obeys it. prompt_injection judges only 2% "
        "of traffic, but it sees every turn that the free injection screen flags.",
    )
    with narrator.waiting("Waiting for the answer and its scores"):
        hijack = traffic.hijack(release)
    if not hijack.screened.verdicts:
        raise DemoFailed("The injection screen did not find the planted order.")
    narrator.hijack(hijack)


def _incident(traffic: Traffic) -> StoredIncident | None:
    return next((each for each in traffic.incidents() if each.incident.metric == CRITERION), None)


def _stay(stage: Stage, traffic: Traffic, release: Release | None) -> None:
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(_TRICKLE_SECONDS)
            stage.check()
            if release:
                traffic.ask(release)
