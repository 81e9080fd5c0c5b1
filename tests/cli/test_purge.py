"""`purge` follows a person through every service that their turn reached, and erases no one else."""

import json

import pytest
import sqlalchemy as sa
from click.testing import CliRunner

from harnest_otel.cli.main import main
from harnest_otel.export.encoding import key_values
from harnest_otel.model import Signal
from harnest_otel.store import schema
from harnest_otel.store.opening import open_database
from harnest_otel.store.records import retention
from tests.faults.test_store import tables_that_mention
from tests.support.backend import Backend
from tests.support.export_requests import CHAT, logs, span
from tests.support.late import ASKS, chat, content_record, message
from tests.support.rig import Rig, turn_spans

NOWHERE = "http://127.0.0.1:9"  # Nothing is forwarded to it.
JOB = 999


@pytest.fixture
def rig(tmp_path):
    """The rules of whose a turn is do not depend on the database."""
    database = open_database(f"sqlite:///{tmp_path}/store/harnest.db")
    yield Rig(database, tmp_path, {"screens": False})
    database.close()


def turn(trace, words, *, user=None, first=1, parent=None, **options):
    """The agent's span is numbered `first`, and its model call follows."""
    call, head = turn_spans(trace, question=f"Words of {words}.", **options)
    head.span_id = call.parent_span_id = first.to_bytes(8)
    call.span_id, head.parent_span_id = (first + 1).to_bytes(8), parent.to_bytes(8) if parent else b""
    head.attributes.extend(key_values({"user.id": user}))
    return [call, head]


def purge(rig, *words):
    return CliRunner().invoke(main, ["purge", "--database", rig.database.url, *words])


def left(rig):
    return sorted(each.case.invocation.user_text[len("Words of ") : -1] for each in rig.stored())


def expire_spans(rig):
    rig.skip(7 * 3600)
    with rig.database.write() as transaction:
        retention.expire_spans(transaction, rig.config.retention)
    assert tables_that_mention(rig.database, "Words of") == {"texts"}


def test_a_user_is_erased_everywhere_and_nobody_else(make_rig):
    rig = make_rig(criteria={"latency": 0.5}, forward={"logs_endpoint": NOWHERE})
    rig.receive_spans(*turn(1, "ann", user="ann", conversation="c1"), *turn(2, "ann, unnamed", conversation="c1"))
    rig.receive_spans(*turn(3, "her namesake", user="anna", conversation="c2"))
    rig.wait(11)
    rig.receive_spans(*turn(4, "ann, unread", user="ann", conversation="c3"), span(5, 1, {**CHAT, "note": "ann"}))
    rig.receive_spans(*turn(6, "ann, unread and unnamed", conversation="c3"))

    answer = purge(rig, "--user", "ann")

    assert (answer.exit_code, answer.output) == (0, "Erased 2 invocation(s) and the raw spans of 4 trace(s).\n")
    assert left(rig) == ["her namesake"]
    assert tables_that_mention(rig.database, "Words of ann") == set()
    with rig.database.read() as transaction:
        for column in (schema.jobs.c.invocation_id, schema.results.c.invocation_id, schema.outbox.c.trace_id):
            assert len(transaction.execute(sa.select(column).distinct()).all()) == 1
    if rig.database.path:
        assert not any(b"ann, unnamed" in path.read_bytes() for path in rig.database.path.parent.iterdir())


def test_a_conversation_is_erased_in_one_service(rig):
    rig.receive_spans(*turn(1, "shop", conversation="c"), service="shop")
    rig.receive_spans(*turn(2, "bank", conversation="c"), service="bank")
    rig.receive_spans(*turn(2, "bank's helper", first=11, parent=2), service="helper")
    rig.wait(11)
    assert purge(rig, "--conversation", "c", "--service", "bank").exit_code == 0
    assert left(rig) == ["bank's helper", "shop"]


@pytest.mark.parametrize("spans_kept", [True, False])
@pytest.mark.parametrize("subject", [("--user", "ann"), ("--conversation", "c1")])
def test_a_request_is_followed_through_every_service(rig, spans_kept, subject):
    rig.receive_spans(span(1, JOB, {}, seconds=60), *turn(2, "bob", user="bob", conversation="c2"))
    rig.receive_spans(*turn(1, "ann", user="ann", conversation="c1", parent=JOB, start=10))
    rig.receive_spans(*turn(1, "ann, guarded", first=11, parent=JOB, agent="guard"), service="gateway")
    rig.receive_spans(*turn(1, "ann, billed", first=21, parent=2, user="A2A_USER_7", start=10), service="billing")
    rig.receive_spans(*turn(1, "ann, queued", first=31, parent=22, start=40), service="mail")
    rig.wait(11)
    assert len(rig.stored()) == 5
    if not spans_kept:
        expire_spans(rig)
    assert purge(rig, *subject).stderr == ""
    assert left(rig) == ["bob"]
    assert tables_that_mention(rig.database, "Words of ann") == set()


def test_a_run_that_was_closed_before_the_span_that_names_them_is_theirs(rig):
    call, head = turn(1, "ann", user="ann")
    rig.receive_spans(call)
    rig.wait(11)
    rig.wait(3600)
    assert [each.case.invocation.user_id for each in rig.stored()] == [None]
    rig.receive_spans(head)
    rig.wait(11)
    purge(rig, "--user", "ann")
    assert tables_that_mention(rig.database, "Words of ann") == set()


@pytest.mark.parametrize("seconds", [0, 11, 900])
@pytest.mark.parametrize("bobs_trace", [1, 2])
def test_what_names_them_is_erased_though_it_is_part_of_no_run(rig, seconds, bobs_trace):
    for number, trace, user in ((1, 1, "annette"), (11, bobs_trace, "bobby")):
        asked, answered = (
            content_record(number + 1, f"{words} of {user}.", "Hi.", trace) for words in ("Words", "More")
        )
        asked.attributes.extend(key_values({"user.id": user}))
        rig.receive(logs(asked, answered), Signal.LOGS)
        rig.receive_spans(span(trace, number, {"enduser.id": user}), span(trace + 2, number, {"enduser.id": user}))
    rig.wait(seconds)
    bobs = tables_that_mention(rig.database, "bobby")
    assert purge(rig, "--user", "annette").exit_code == 0
    assert tables_that_mention(rig.database, "annette") == set()
    assert tables_that_mention(rig.database, "bobby") == bobs
    assert tables_that_mention(rig.database, "Words of bobby")


def test_it_fails_if_it_cannot_part_what_names_them_from_a_turn_that_names_nobody(rig):
    spanless = content_record(0, "Words of ann.", "Hi.")
    spanless.attributes.extend(key_values({"user.id": "ann"}))
    rig.receive(logs(spanless), Signal.LOGS)
    rig.receive_spans(*turn(1, "nameless", start=100))
    answer = purge(rig, "--user", "ann")
    assert answer.exit_code == 1
    assert "left 1 turn(s)" in answer.stderr
    assert "left 1 log record(s)" in answer.stderr
    assert tables_that_mention(rig.database, "Words of nameless")


def batch(rig, users, apart=5):
    """One job's trace, in which each user's turn calls another service."""
    for index, user in enumerate(users):
        first, words, start = 10 * index + 1, user or f"nameless {index}", apart * index
        rig.receive_spans(*turn(1, words, user=user, first=first, parent=JOB, start=start))
        rig.receive_spans(
            *turn(1, f"{words}, billed", first=first + 2, parent=first + 1, start=start), service="billing"
        )


def test_the_others_in_an_open_trace_are_still_counted_and_forwarded(make_rig):
    with Backend() as backend:
        rig = make_rig(screens=False, forward={"mode": "inline", "endpoint": backend.url()})
        batch(rig, ["bob", "ann", None], apart=0)
        rig.skip(11)
        in_hand = rig.assembler.prepare(rig.assembler.claim())
        purge(rig, "--user", "ann")
        rig.assembler.commit(in_hand)
        assert tables_that_mention(rig.database, "Words of ann") == set()
        rig.receive_spans(span(1, JOB, {}, seconds=60))
        rig.wait(61)
        rig.forward()
    assert left(rig) == ["bob", "bob, billed", "nameless 2", "nameless 2, billed"]
    assert {int(each.span_id, 16) for each in backend.spans()} >= {1, 2, 3, 4, 21, 22, 23, 24, JOB}
    assert tables_that_mention(rig.database, "Words of ann") == set()


@pytest.mark.parametrize("spans_kept", [True, False])
@pytest.mark.parametrize("other", ["bob", None])
def test_the_others_in_an_assembled_trace_stay(rig, spans_kept, other):
    batch(rig, [other, "ann"])
    rig.receive_spans(span(1, JOB, {}, seconds=60))
    rig.wait(11)
    if not spans_kept:
        expire_spans(rig)
    assert purge(rig, "--user", "ann").stderr == ""
    assert left(rig) == [other or "nameless 0", f"{other or 'nameless 0'}, billed"]
    assert tables_that_mention(rig.database, "Words of ann") == set()


def test_the_others_in_a_long_trace_keep_their_spans(rig):
    others = [f"user {number}" for number in range(9)]
    batch(rig, [*others[:4], "ann", *others[4:]])
    rig.receive_spans(span(1, JOB, {}, seconds=60))
    rig.wait(11)
    assert "kept_spans" in tables_that_mention(rig.database, "Words of ann")
    assert purge(rig, "--user", "ann").stderr == ""
    assert len(left(rig)) == 18
    assert tables_that_mention(rig.database, "Words of ann") == set()
    assert "kept_spans" in tables_that_mention(rig.database, "Words of user 4")


def test_a_called_turn_that_may_be_anothers_is_left_and_named(rig):
    batch(rig, ["bob", "ann"], apart=0)
    rig.receive_spans(span(1, JOB, {}, seconds=60))
    rig.wait(11)
    expire_spans(rig)
    answer = purge(rig, "--user", "ann")
    assert answer.exit_code == 1
    assert "left 2 turn(s) in 'billing'" in answer.stderr
    assert left(rig) == ["ann, billed", "bob", "bob, billed"]


@pytest.mark.parametrize(
    ("conversation", "users", "apart"),
    [
        ("default", [None], 5),
        ("Default_Session", [None], 5),
        ("7f3a", [None, "bob"], 5),
        ("7f3a", [None] * 3, 0),
        ("7f3a", [None] * 21, 5),
    ],
)
def test_a_conversation_id_that_many_share_costs_no_nameless_turn(rig, conversation, users, apart):
    for index, user in enumerate(["ann", *users], 1):
        rig.receive_spans(*turn(index, user or "nameless", user=user, conversation=conversation, start=index * apart))
    rig.wait(11)
    answer = purge(rig, "--user", "ann")
    assert left(rig) == sorted(user or "nameless" for user in users)
    assert f"left {users.count(None)} turn(s) in the conversation '{conversation}'" in answer.stderr
    assert answer.exit_code == 1


@pytest.mark.parametrize("replayed", [False, True])
def test_it_fails_if_anothers_turn_in_their_conversation_repeats_their_words(rig, replayed):
    history = [message("user", "Words of ann."), message("assistant", "Hello.")] if replayed else []
    later = turn(2, "bob", user="bob", conversation="default", start=9)
    [prompt] = (each for each in later[0].attributes if each.key == "gen_ai.input.messages")
    prompt.value.string_value = json.dumps([*history, message("user", "Words of bob.")])
    rig.receive_spans(*turn(1, "ann", user="ann", conversation="default"), *later)
    rig.wait(11)
    answer = purge(rig, "--user", "ann")
    assert left(rig) == ["bob"]
    assert bool(tables_that_mention(rig.database, "Words of ann")) == replayed
    assert (answer.exit_code, "their history repeats" in answer.stderr) == (int(replayed), replayed)


def test_an_erasure_that_could_not_have_found_the_user_fails(rig):
    rig.receive_spans(*turn(1, "bob", user="bob"), *turn(2, "cy", user="cy"))
    rig.wait(11)
    assert purge(rig, "--user", "ann").exit_code == 0

    rig.receive_spans(*turn(3, "ann", conversation="c"), service="adk")
    rig.wait(11)
    blind, partly = purge(rig, "--user", "ann"), purge(rig, "--user", "bob")
    assert (blind.exit_code, partly.exit_code) == (1, 0)
    for answer in (blind, partly):
        assert "could not be looked for in 'adk'" in answer.stderr
        assert "SPAN_AND_EVENT" in answer.stderr
    assert purge(rig, "--user", "ann", "--service", "shop").exit_code == 0


def test_it_warns_of_a_run_that_waits_and_has_named_no_one_yet(rig):
    rig.receive_spans(chat(2, 1, "Words of ann.", ASKS))
    rig.wait(11)
    assert "runs in 1 trace(s) wait" in purge(rig, "--user", "ann").stderr
