"""Several real processes on one PostgreSQL."""

import sys
import threading
import time
from contextlib import ExitStack

from harnest_otel.demo.judge import ScriptedJudge
from tests.faults.cluster import verdict
from tests.faults.door import Door
from tests.support.backend import Backend
from tests.support.export_requests import agent_turn
from tests.support.programs import eventually
from tests.support.service import Service

EVALUATIONS = "harnest_evaluations_total"
SECRETS = {"OPENAI_API_KEY": "key-hunter2", "HARNEST_OTEL_FORWARD_HEADERS": "authorization=hunter2"}


def turns(*traces):
    return b"".join(agent_turn(trace, question="My private question").SerializeToString() for trace in traces)


def test_split_roles_start_together_and_share_the_judges_limits(tmp_path, postgres):
    url = postgres.new_database().replace("harnest@", "harnest:hunter2@")
    answering = threading.Event()
    with ExitStack() as stack:
        judge = stack.enter_context(ScriptedJudge(lambda prompt: answering.wait(150) and verdict(prompt)))
        backend = stack.enter_context(Backend())
        config = {
            "screens": False,
            "criteria": {"task_completion": 0.5},
            "judge": {"max_concurrency": 3, "max_jobs_per_replica": 2, "budget": {"calls_per_hour": 12}},
            "forward": {"endpoint": backend.url()},
        }
        services = [
            Service(tmp_path / str(n), config, database=url, env=judge.environment | SECRETS, flags=["--roles", role])
            for n, role in enumerate(["receive", "export", "evaluate", "evaluate"])
        ]
        for service in services:
            service.launch()
            stack.push(service)
        receiver, exporter, *_ = (service.wait_until_ready() for service in services)
        if (left := -time.time() % 3600) < 90:  # The budget starts again on the hour.
            time.sleep(left)

        receiver.send(turns(*range(1, 21)))
        # Either replica alone has only two in hand.
        eventually(lambda: len(judge.requests) >= 3, 120)
        time.sleep(1)
        assert len(judge.requests) == 3
        answering.set()

        samples = exporter.wait_for(EVALUATIONS, 20, metric="task_completion")
        assert samples.by(EVALUATIONS, "reason", metric="task_completion") == {"": 12, "budget": 8}
        assert (len(judge.requests), judge.most_at_once) == (12, 3)
        eventually(lambda: len(backend.spans()) == 20)
        assert [bool(service.scrape().select(EVALUATIONS)) for service in services] == [False, True, False, False]
        assert [service.stop() for service in services] == [0, 0, 0, 0]
    assert not [word for service in services for word in ("hunter2", "private question") if word in service.log]


def test_a_database_that_goes_silent_gets_senders_a_503_and_does_not_hold_up_sigterm(tmp_path, postgres):
    with Door(postgres.port) as door:
        service = Service(tmp_path, database=postgres.new_database().replace(str(postgres.port), str(door.port), 1))
        sooner = "from harnest_otel.service import replica; replica._EXIT_SECONDS = 1; import harnest_otel.__main__"
        service.argv[:3] = [sys.executable, "-c", sooner]
        with service:
            service.send(turns(1))
            with door.being("silent"):
                time.sleep(0.3)
                assert service.post(turns(2)).status_code == 503
                eventually(lambda: service.client.get(f"{service.url}/readyz").status_code == 503)
                assert service.scrape().sum("harnest_store_up") == 0
                assert service.stop() == 1
    assert "Nothing acknowledged is lost" in service.log
