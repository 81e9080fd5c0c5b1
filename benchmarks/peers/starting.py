"""From the command to the first answer, with a new store."""

from statistics import median

from .contenders import Mlflow, Ours
from .figures import Report
from .server import Server


def measure(report: Report) -> None:
    rounds = [(_seconds(Ours()), _seconds(Mlflow())) for _ in range(report.sized(3))]
    ours, theirs = map(median, zip(*rounds, strict=True))
    report.add_share("Start to ready", ours, theirs, "MLflow's", "s", 2)


def _seconds(server: Server) -> float:
    with server:
        return server.start_seconds
