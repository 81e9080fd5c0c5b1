import asyncio

import sqlalchemy as sa

from harnest_otel.model import Signal
from tests.support.export_requests import agent_turn


def test_a_request_that_cannot_be_stored_fails_alone(make_rig, database):
    rig = make_rig(screens=False)
    doomed = f"'{2:032x}'"
    with database.write() as transaction:
        trigger = (
            f"TRIGGER fault BEFORE INSERT ON traces WHEN new.trace_id = {doomed} BEGIN SELECT raise(ABORT, ''); END"
        )
        check = f"ALTER TABLE traces ADD CHECK (trace_id <> {doomed})"
        transaction.execute(sa.text(check if transaction.postgres else f"CREATE {trigger}"))

    async def send_together():
        requests = [rig.receiver.accept(Signal.TRACES, agent_turn(trace), 1) for trace in (1, 2, 3)]
        return await asyncio.gather(*requests, return_exceptions=True)

    assert [type(each).__name__ for each in asyncio.run(send_together())] == ["Receipt", "IntegrityError", "Receipt"]
    rig.wait(11)
    assert rig.scrape().sum("harnest_invocations_total") == 2
