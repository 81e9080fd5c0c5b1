"""Twice the load that it can take: refusals, throughput, recovery, and memory beside MLflow's."""

import time

from benchmarks.workload import Workload
from harnest_otel.config import Assembly

from .capacity import BURST_TURNS, mlflow_peak, our_peak, sampled, spans_per_second
from .contenders import Mlflow, Ours
from .figures import Report
from .metering import warm_up
from .senders import send_at_rate

_SECONDS_REFUSING = 24
_KEPT_THROUGHPUT = 0.8


def measure(report: Report) -> None:
    workload, peak = Workload(), our_peak(report.sized(BURST_TURNS))
    backlog = report.sized(Assembly().max_backlog)
    # The backlog grows by the peak's worth each second, from the end of the first quiet period.
    filling = Assembly().quiet_seconds + backlog * workload.spans / workload.turns / peak
    with Ours({"assembly": {"max_backlog": backlog}}) as ours:
        warm_up(ours)
        before = ours.shown()
        with sampled(ours.shown, 1) as counts:
            answers = send_at_rate(ours, workload, 2 * peak, filling + report.sized(_SECONDS_REFUSING))
        ended = time.monotonic()
        afterwards = send_at_rate(ours, workload, peak / 4, report.sized(40))
        taken = sum(answer.taken for answer in answers + afterwards) * workload.turns
        ours.wait_until(lambda: ours.shown() >= before + taken, "catch up")
        caught_up, counted = time.monotonic() - ended, ours.shown() - before
    # A shared machine's speed drifts by the minute, so the peak to compare with is taken on both sides.
    usual = (peak + our_peak(report.sized(BURST_TURNS))) / 2
    with Mlflow() as mlflow:
        warm_up(mlflow)
        send_at_rate(mlflow, workload, 2 * mlflow_peak(mlflow, report.sized(4)), report.sized(10))

    refused = sum(not answer.taken for answer in answers)
    measure = f"Offered {2 * peak:,.0f} spans/s, twice the peak"
    report.add(measure, f"503 for {refused} of {len(answers)} requests", "answers 503", refused > 0)
    kept = spans_per_second([sample for sample in counts if sample[1] > before])
    value = f"{kept:,.0f} of {usual:,.0f} spans/s: {kept / usual:.0%}"
    report.add("Throughput meanwhile", value, f"at least {_KEPT_THROUGHPUT:.0%}", kept >= _KEPT_THROUGHPUT * usual)
    last_refusal = max((answer.sent_at for answer in afterwards if not answer.taken), default=ended) - ended
    report.add(
        "Afterwards, at a quarter of the peak",
        f"no 503 after {last_refusal:.0f} s; {counted:,.0f} of {taken:,} accepted turns counted by {caught_up:.0f} s",
        "recovers",
        afterwards[-1].taken and counted == taken,
    )
    report.add_share("Peak memory under overload", ours.peak_mib, mlflow.peak_mib, "MLflow's", "MiB", 2)
