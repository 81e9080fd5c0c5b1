"""Instructions and tool schemas are stored once, and leave with the last text that has them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from click.testing import CliRunner

from harnest_otel.cli.main import main
from harnest_otel.export.encoding import key_values
from harnest_otel.store import pins, schema
from harnest_otel.store.records import definitions, reader, retention, revisions
from harnest_otel.store.records.invocations import NewInvocation
from harnest_otel.store.records.search import Search
from tests.faults.test_store import tables_that_mention
from tests.support.rig import turn_spans
from tests.support.service import eventually

DAY = 86400


def orders(name):
    return f"You are talking to {name}. " + "Be brief and kind. " * 40 + "Begin."


def store(rig, *names, tools=()):
    """Each turn is a conversation of its own, whose instructions name a person."""
    for trace, name in enumerate(names, len(rig.stored()) + 1):
        spans = turn_spans(trace, conversation=f"chat-{trace}")
        instructions = json.dumps([{"type": "text", "content": orders(name)}])
        spans[0].attributes.extend(key_values({"gen_ai.system_instructions": instructions}))
        if tools:
            spans[0].attributes.extend(key_values({"gen_ai.tool.definitions": json.dumps(tools)}))
        rig.receive_spans(*spans)
        rig.wait(11)
    return rig.stored()


def kept(rig):
    with rig.database.read() as transaction:
        bodies = transaction.execute(sa.select(schema.definitions.c.body)).scalars()
        return sorted(definitions.decode(body)[0].instructions for body in bodies)


def instructions(rig):
    return [each.case.invocation.agents[0].instructions for each in rig.stored()]


def test_they_are_stored_once_and_purged_with_the_last_who_had_them(make_rig):
    rig = make_rig()
    store(rig, "zelda", "yuri", "zelda")
    assert instructions(rig) == [orders("zelda"), orders("yuri"), orders("zelda")]
    assert kept(rig) == [orders("yuri"), orders("zelda")]
    for conversation, left in [("chat-1", ["yuri", "zelda"]), ("chat-3", ["yuri"])]:
        done = CliRunner().invoke(main, ["purge", "--database", rig.database.url, "--conversation", conversation])
        assert done.exit_code == 0, done.output
        assert instructions(rig) == kept(rig) == list(map(orders, left))
    assert not tables_that_mention(rig.database, "zelda")


def test_tools_are_stored_once_under_instructions_that_differ(make_rig):
    rig = make_rig()
    tool = {"type": "function", "name": "refund", "description": "Refunds an order of xavier. " * 20}
    stored = store(rig, "zelda", "yuri", tools=[tool])
    assert instructions(rig) == [orders("zelda"), orders("yuri")]
    for left, rows in [(stored, 3), (stored[1:], 2)]:
        loaded = [each.case.invocation.agents[0].tools for each in rig.stored()]
        assert [each.description for (each,) in loaded] == [tool["description"]] * len(left)
        with rig.database.write() as transaction:
            assert transaction.execute(sa.select(sa.func.count()).select_from(schema.definitions)).scalar() == rows
            retention.delete_invocations(transaction, [left[0].id])
    assert kept(rig) == []


def test_they_expire_with_the_last_text_and_stay_for_a_pinned_one(make_rig):
    rig = make_rig()
    pinned, *_ = store(rig, "yuri", "yuri", "zelda")
    with rig.database.write() as transaction:
        pins.pin(transaction, [pinned.id])
    for days, left in [(8, [orders("yuri")]), (90, [])]:
        rig.skip(days * DAY)
        rig.tidy_up()
        assert instructions(rig) == kept(rig) == left


def test_a_rewritten_text_gives_up_its_old_ones(make_rig):
    rig = make_rig()
    (stored,) = store(rig, "zelda")
    (record,) = reader.read_records(rig.database, Search(), reader.WHOLE)
    record.case.invocation.agents[0].instructions = orders("yuri")
    with rig.database.write() as transaction:
        revisions.rewrite(transaction, [stored.id], NewInvocation.of(record), text_changed=True)
    assert instructions(rig) == kept(rig) == [orders("yuri")]


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
@pytest.mark.parametrize("other", ["stores", "deletes"])
def test_a_deletion_takes_account_of_a_transaction_that_is_under_way(make_rig, other):
    rig = make_rig()
    first, second = store(rig, "zelda", "zelda" if other == "deletes" else "yuri")

    def delete_first():
        with rig.database.write() as transaction:
            retention.delete_invocations(transaction, [first.id])

    def is_waiting():
        with rig.database.read() as transaction:
            return transaction.execute(sa.text("SELECT count(*) FROM pg_locks WHERE NOT granted")).scalar()

    with ThreadPoolExecutor(1) as thread, rig.database.write() as transaction:
        if other == "deletes":
            retention.delete_invocations(transaction, [second.id])
        else:
            definition = definitions.split(first.case.invocation.agents)[1].instructions
            definitions.add(transaction, [definition])
            own = schema.texts.c.invocation_id == second.id
            transaction.execute(sa.update(schema.texts).where(own).values(instructions_digest=definition.digest))
        deletion = thread.submit(delete_first)
        eventually(is_waiting, what="the deletion to wait")
    deletion.result()
    assert (orders("zelda") in kept(rig)) == (other == "stores")
