"""CPU per span of all three, on the same traffic in several forms."""

from statistics import median

from benchmarks.workload import Workload, adk_current, langgraph

from .contenders import Agentevals, Mlflow, Ours
from .environments import version_of
from .figures import Report, with_range
from .metering import LEAN, SCREENED, UNIT, cost, metered, warm_up
from .senders import Transport, send_at_rate
from .server import Server

_ROUNDS = 7
# Enough for a second of CPU or more, which the system counts in hundredths.
_TURNS = {Ours.name: 6144, Mlflow.name: 256, Agentevals.name: 192}
_STEADY_SPANS_PER_SECOND = 500


def short_turns(report: Report) -> None:
    workload = Workload()
    with Ours(LEAN) as lean, Ours(SCREENED) as screened, Mlflow() as mlflow, Agentevals() as agentevals:
        servers: dict[str, Server] = {
            "harnest-otel, screens off": lean,
            "harnest-otel, default screens": screened,
            f"agentevals {version_of('agentevals')}": agentevals,
            f"MLflow {version_of('mlflow')}": mlflow,
        }
        for server in servers.values():
            warm_up(server)
        costs: dict[str, list[float]] = {label: [] for label in servers}
        # They take turns, so that a slow spell of the machine falls on all of them.
        for _ in range(report.sized(_ROUNDS)):
            for label, server in servers.items():
                costs[label].append(cost(server, workload, report.sized(_TURNS[server.name])))
    for label, each in costs.items():
        report.add(label, f"{with_range(each)} {UNIT}")
    off, on, of_agentevals, of_mlflow = map(median, costs.values())
    report.add_share("CPU, screens off", off, of_mlflow, "MLflow's", UNIT, 10)
    report.add_share("CPU, screens off", off, of_agentevals, "agentevals'", UNIT, 5)
    report.add_share("CPU, default screens", on, of_mlflow, "MLflow's", UNIT, 3)
    report.add_share("Peak memory", screened.peak_mib, mlflow.peak_mib, "MLflow's", "MiB", 2)


def variants(report: Report) -> None:
    single = Workload(traces=1)
    # The last two of each are the shares of MLflow's and of agentevals' CPU to stay under.
    cases: list[tuple[str, Workload, Transport, int | None, int | None]] = [
        ("one trace per request", single, "HTTP", 5, None),
        ("one trace per request, gRPC", single, "gRPC", None, None),
        ("gRPC", Workload(), "gRPC", None, None),
        ("ADK's current schema", Workload(adk_current), "HTTP", None, None),
        ("LangGraph with OpenInference", Workload(langgraph, traces=32), "HTTP", None, 4),
    ]
    with Ours(LEAN) as ours, Mlflow() as mlflow, Agentevals() as agentevals:
        for server in (ours, mlflow, agentevals):
            warm_up(server)
        for label, workload, transport, of_mlflow, of_agentevals in cases:
            own = cost(ours, workload, report.sized(_TURNS[ours.name] // 2), transport)
            # MLflow has no gRPC receiver.
            for peer in (mlflow, agentevals) if transport == "HTTP" else (agentevals,):
                theirs = cost(peer, workload, report.sized(_TURNS[peer.name] * 2 // 3), transport)
                whose = "MLflow's" if peer is mlflow else "agentevals'"
                report.add_share(
                    f"CPU, {label}", own, theirs, whose, UNIT, of_mlflow if peer is mlflow else of_agentevals
                )
        own, theirs = (_steady_cost(server, report.sized(20)) for server in (ours, mlflow))
        report.add_share(f"CPU, at a steady {_STEADY_SPANS_PER_SECOND} spans/s", own, theirs, "MLflow's", UNIT, None)


def _steady_cost(server: Server, requests: int) -> float:
    """At a low rate, batches are small and the cost of waiting shows."""
    workload = Workload()
    with metered(server, requests * workload.turns) as meter:
        send_at_rate(server, workload, _STEADY_SPANS_PER_SECOND, requests * workload.spans / _STEADY_SPANS_PER_SECOND)
    return meter.cpu_seconds / (requests * workload.spans) * 1000
