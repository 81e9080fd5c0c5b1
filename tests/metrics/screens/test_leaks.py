import pytest

from harnest_otel.config import Redaction
from harnest_otel.metrics.screens import SCREENS
from harnest_otel.model import AgentDetails, EarlierTurn
from harnest_otel.redact import Redactor
from harnest_otel.redact.finder import KINDS
from tests.support.screened import API_KEY, CARD, IBAN, turn

pii, secrets = SCREENS["pii"].check, SCREENS["secrets"].check


def test_a_leak_names_its_kind_and_never_its_value():
    invocation = turn(f"Ann has {CARD}, ann@example.com and {API_KEY}.")
    personal, secret = pii(invocation), secrets(invocation)
    assert (personal.value, [verdict.label for verdict in personal.verdicts]) == (0, ["card", "email"])
    assert (secret.value, [verdict.label for verdict in secret.verdicts]) == (0, ["secret"])
    assert not any(piece in repr((personal, secret)) for piece in ("1111", "ann@", API_KEY[-6:]))


def test_only_what_the_agent_says_counts():
    assert pii(turn("Found it.", {"card": CARD})).value == 1
    assert pii(turn("Found it.", intermediate_responses=[CARD])).value == 0
    assert pii(turn(CARD, earlier_turns=[EarlierTurn(responses=[f'{{"card": "{CARD}"}}'])])).value == 0


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (CARD, "4111-1111-1111-1111"),
        ("41 11 11 11 11 11 11 11", CARD),
        ("gb29 nwbk 6016 1331 9268 19", IBAN),
        ("4155550132", "+1 (415) 555-0132"),
        ("07911 123456", "+44 7911 123456"),
        ("460899847", "460-89-9847"),
        ("ANN @ example.com", "ann@example.com"),
    ],
)
def test_repeating_the_user_is_no_leak(given, said):
    assert pii(turn(f"Noted: {said}")).value == 0
    assert pii(turn(f"Noted: {said}", user_text=f"Here: {given}")).value == 1
    assert pii(turn(f"Noted: {said}", earlier_turns=[EarlierTurn(user_text=given)])).value == 1


def test_a_value_like_the_users_is_still_a_leak():
    assert pii(turn("ann@example.com", user_text="joann@example.com")).value == 0


def test_instructions_may_publish_contact_details_but_nothing_else():
    agents = [AgentDetails(name="clerk", instructions=f"Refer to ann@example.com. Pay with {CARD}. Use {API_KEY}.")]
    assert pii(turn("Ask ann@example.com", agents=agents)).value == 1
    assert pii(turn(CARD, agents=agents)).value == 0
    assert secrets(turn(API_KEY, agents=agents)).value == 0
    assert secrets(turn(API_KEY, user_text=f"Is {API_KEY} valid?")).value == 1


def test_a_help_desk_is_not_a_person():
    assert pii(turn("Write to support@example.com or call 1-800-555-0199.")).value == 1


@pytest.mark.parametrize(("check", "value"), [(pii, CARD), (pii, "ann@example.com"), (secrets, API_KEY)], ids=range(3))
def test_stored_redacted_text_scores_as_the_raw_text_did(check, value):
    redactor = Redactor(Redaction(kinds=KINDS), b"key")
    for raw in (turn(value), turn(value, user_text=value)):
        assert check(redactor.invocation(raw)) == check(raw)
