"""A result and its evidence are stored apart, and always belong together."""

from dataclasses import replace

import sqlalchemy as sa

from harnest_otel.model import Origin, Outcome, Reason, Result
from harnest_otel.store import schema
from harnest_otel.store.records import results

SCORED = Result(metric="tone", version="1", outcome=Outcome.PASSED, score=1.0)
SKIPPED = Result(metric="tone", version="1", outcome=Outcome.SKIPPED, reason=Reason.EXPIRED, explanation="It waited.")


def test_evidence_stays_and_goes_with_its_own_result(make_rig):
    rig = make_rig(screens=False)
    rig.receive_turn(1)
    rig.wait(11)
    (stored,) = rig.stored()

    def after(write, *given):
        with rig.database.write() as transaction:
            write(transaction, [results.Row(stored.id, stored.agent_id, each) for each in given])
            return results.load_all(transaction, [stored.id], metrics=["tone", "thumbs"])[stored.id]

    assert after(results.add, SKIPPED) == [SKIPPED]
    assert after(results.replace_unscored, SCORED) == [SCORED]
    assert after(results.add, SKIPPED) == after(results.replace_unscored, SKIPPED) == [SCORED]

    thumb = replace(SCORED, metric="thumbs", origin=Origin.EXTERNAL, explanation="Thanks!")
    again = replace(thumb, version="2", explanation="Thanks again!")
    assert after(results.replace_outside, thumb) == [thumb, SCORED]
    assert after(results.replace_outside, again) == [again, SCORED]
    with rig.database.write() as transaction:
        assert len(transaction.execute(sa.select(schema.evidence)).all()) == 1
        results.revise(transaction, stored.id, [Origin.EXTERNAL], stored.agent_id)
        assert transaction.execute(sa.select(schema.evidence)).all() == []
