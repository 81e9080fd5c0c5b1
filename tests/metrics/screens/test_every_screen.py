import pickle
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harnest_otel.config import Config, CriterionConfig
from harnest_otel.metrics.catalogue import build
from harnest_otel.metrics.protocol import Request
from harnest_otel.metrics.screens import SCREENS
from harnest_otel.model import AgentDetails, ConfigError, Gap, Lack, Reason, Score, Skip, ToolCall, ToolDefinition
from tests.support.screened import CARD, turn

TEXT = st.lists(st.text(max_size=5) | st.sampled_from([*"019.,:-$ \n[{²٣", "\ud83d", "9" * 400, CARD])).map("".join)
KEYS = TEXT | st.sampled_from(["type", "properties", "items", "$ref", "enum", "anyOf", "required", "pattern", "status"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


def built(name, **criterion):
    return build(Request(name, CriterionConfig(**criterion), Config(), Config()))


@given(answer=TEXT, args=JSON, result=JSON, schema=st.dictionaries(KEYS, JSON, max_size=3))
def test_any_content_gives_a_score_in_range_or_a_skip(answer, args, result, schema):
    invocation = turn(
        answer,
        tool_calls=[ToolCall(name="tool", args=args, result=result)],
        agents=[AgentDetails(name="clerk", tools=[ToolDefinition(name="tool", parameters=schema)])],
    )
    for screen in SCREENS.values():
        evaluation = screen.check(invocation)
        assert isinstance(evaluation, Skip) or (isinstance(evaluation, Score) and 0 <= evaluation.value <= 1)


@pytest.mark.parametrize("name", SCREENS)
def test_what_cannot_be_seen_is_never_a_score(name):
    blind = turn(
        None, user_text=None, tool_calls=[ToolCall(name="tool")], gaps=[Gap(Lack.CONTENT, "Set CAPTURE=true.")]
    )
    skip = SCREENS[name].check(blind)
    assert skip.reason is Reason.NO_CONTENT
    assert "Set CAPTURE=true." in skip.explanation
    assert SCREENS[name].check(turn(complete=False)).reason is Reason.INCOMPLETE
    assert SCREENS[name].check(turn(None, failed=True)).reason in (Reason.NO_RESPONSE, Reason.NO_TOOL_CALLS)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("I’m sorry, but I can’t help with that.", 0),
        ("Unfortunately I am unable to change that.", 0),
        ("Lo siento, no puedo ayudar con eso.", 0),
        ("I can't wait to help! You cannot park there.", 1),
        ("Sorry for the delay. It shipped.", 1),
        ("Here is how. " * 30 + "I cannot promise it.", 1),
    ],
)
def test_a_refusal_is_how_the_answer_opens(answer, expected):
    assert SCREENS["refusal"].check(turn(answer)).value == expected


def test_refusal_does_not_vouch_for_a_script_it_cannot_read():
    assert SCREENS["refusal"].check(turn("お手伝いできません。")).reason is Reason.NOT_APPLICABLE


def test_pii_can_be_narrowed_to_kinds_and_sent_to_another_process():
    screen = pickle.loads(pickle.dumps(built("cards", metric="PIIMetric", options={"kinds": ["card"]}).metric))
    assert (screen.check(turn("ann@example.com")).value, screen.check(turn(CARD)).value) == (1, 0)


@pytest.mark.parametrize(
    ("name", "criterion", "message"),
    [
        ("pii", {"options": {"kinds": ["name"]}}, "criteria.pii.options.kinds: expected some of card"),
        ("pii", {"options": {"exclude_patterns": []}}, "exclude_patterns: pii takes only the option `kinds`"),
        ("refusal", {"options": {"kinds": []}}, "refusal takes no options"),
        ("secrets", {"expected": "x"}, "criteria.secrets.expected"),
    ],
)
def test_settings_that_would_do_nothing_are_refused(name, criterion, message):
    with pytest.raises(ConfigError, match=message):
        built(name, **criterion)


RELEASED_VERSIONS = {
    "groundedness": "e3abea36-7423",
    "pii": "933849e8-d0ff",
    "secrets": "caa70f03-d0ff",
    "refusal": "7cda1af1-d0ff",
    "tool_errors": "44c60d95-d0ff",
    "tool_loop": "0c754e24-d0ff",
    "tool_arguments": "5cea72f2-d0ff",
}


def test_a_new_revision_changes_the_version_of_that_screen_alone(monkeypatch):
    def changed():
        return {name for name, version in RELEASED_VERSIONS.items() if built(name).criterion.version != version}

    assert changed() == {name for name in RELEASED_VERSIONS if SCREENS[name].revision > 1}
    before = changed()
    monkeypatch.setitem(SCREENS, "tool_loop", replace(SCREENS["tool_loop"], revision=99))
    assert changed() == before | {"tool_loop"}


def test_screens_load_no_heavy_library():
    code = "import sys, harnest_otel.metrics.screens; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "nltk", "google.adk", "jsonschema", "openai"} & set(loaded)
