"""How soon a request is acknowledged and a turn is scored, at half load and with a judge at work."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.workload import Workload
from harnest_otel.config import Assembly
from harnest_otel.demo.judge import ScriptedJudge

from .capacity import BURST_TURNS, mlflow_peak, our_peak, sampled
from .contenders import Mlflow, Ours
from .figures import Report, percentile
from .metering import warm_up
from .senders import Answer, send_at_rate

_CRITERION = "hallucinations_v1"
_PROBE = "probe"
_PROBES_PER_SECOND = 2
_SECONDS = 40
_SCORE_WITHIN_SECONDS = 3
_SCRAPE_SECONDS = 0.25
# A probe is one turn from a service of its own, always judged, so the nth score of that service is the nth probe's.
_CONFIG = {
    "criteria": {_CRITERION: 0.9},
    "sampling": {"rate": 0.01, "rules": [{"match": {"service": _PROBE}, "rate": 1}]},
}


def measure(report: Report) -> None:
    seconds = report.sized(_SECONDS)
    with Mlflow() as mlflow:
        warm_up(mlflow)
        their_half = mlflow_peak(mlflow, report.sized(6)) / 2
        theirs = _p99(send_at_rate(mlflow, Workload(), their_half, seconds))
    our_half = our_peak(report.sized(BURST_TURNS)) / 2
    with ScriptedJudge() as judge, Ours(_CONFIG, judge.environment) as ours:
        _under_load(ours, their_half, 2)
        gentle, _ = _under_load(ours, their_half, seconds)
        answers, delays = _under_load(ours, our_half, seconds)

    measure = f"Acknowledgement p99 at {their_half:,.0f} spans/s, half of MLflow's peak"
    report.add_share(measure, _p99(gentle), theirs, "MLflow's", "ms", 4)
    measure = f"Acknowledgement p99 at {our_half:,.0f} spans/s, half of our peak"
    report.add_share(measure, _p99(answers), theirs, "MLflow's at its own half", "ms", None)
    quiet, p95 = Assembly().quiet_seconds, percentile(delays, 0.95)
    report.add(
        f"Last span to score in /metrics, p95 at {our_half:,.0f} spans/s",
        f"{p95:.1f} s, of which {quiet:g} are the quiet period ({len(delays)} turns)",
        f"at most {quiet + _SCORE_WITHIN_SECONDS:g} s",
        p95 <= quiet + _SCORE_WITHIN_SECONDS,
    )


def _under_load(server: Ours, spans_per_second: float, seconds: float) -> tuple[list[Answer], list[float]]:
    """The answers to the load, and how long each probe took to be scored.

    The load goes on for a quiet period after the last probe, so that it too meets a busy server.
    """
    workload, probe, quiet = Workload(), Workload(traces=1, service=_PROBE), Assembly().quiet_seconds
    scored = partial(server.total, "harnest_score_count", service_name=_PROBE, metric=_CRITERION)
    before = scored()
    with sampled(scored, _SCRAPE_SECONDS) as counts, ThreadPoolExecutor(1) as thread:
        load = thread.submit(send_at_rate, server, workload, spans_per_second, seconds + quiet)
        probes = send_at_rate(server, probe, _PROBES_PER_SECOND * probe.spans, seconds)
        server.wait_until(lambda: counts[-1][1] >= before + len(probes), "score every probe", seconds=120)
    delays = [
        next(at for at, count in counts if count >= before + number) - answer.sent_at
        for number, answer in enumerate(probes, 1)
    ]
    return load.result(), delays


def _p99(answers: list[Answer]) -> float:
    if not all(answer.taken for answer in answers):
        raise RuntimeError("a request was refused at half load")
    return percentile((answer.seconds for answer in answers), 0.99) * 1000
