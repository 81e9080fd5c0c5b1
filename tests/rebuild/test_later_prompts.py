"""A later prompt of a turn is read only as far as it is new, and gives what reading all of it gives."""

import json

import pytest

from benchmarks.workload import Workload, adk_current, adk_legacy, langgraph
from harnest_otel.model import Signal
from harnest_otel.otlp.decode import decode_spans
from harnest_otel.otlp.protobuf import parse_protobuf
from harnest_otel.rebuild.dialects.registry import read_step
from harnest_otel.rebuild.step import MODEL
from tests.rebuild.spans import agent, answers, asks, chat, message, only, tool

ASKED = [message("system", "Be brief."), message("user", "Hello?")]
ANSWERED = [*ASKED, message("assistant", asks("call_1")), answers("call_1", "found")]


@pytest.mark.parametrize("shape", [adk_legacy, adk_current, langgraph])
def test_the_quick_count_of_new_results_is_the_true_one(shape):
    spans = decode_spans(parse_protobuf(Signal.TRACES, Workload(shape, traces=1).request(0)))
    steps = [read_step(span, ()) for span in sorted(spans, key=lambda span: span.start_ns)]
    first, *_, last = [step for step in steps if step and step.role is MODEL and step.prompt()]
    shown = sum(len(each.results) for each in last.prompt())
    assert last.most_new_results(first) == shown > 0


def test_only_a_prompt_that_continues_the_earlier_one_is_read_in_part():
    first, longer = read_step(chat(2, 1, ASKED), ()), read_step(chat(4, 1, ANSWERED), ())
    assert first.prompt() + longer.added_messages(first) == longer.prompt()
    assert read_step(chat(4, 1, ANSWERED[1:]), ()).added_messages(first) is None
    broken = chat(4, 1, extra={"gen_ai.input.messages": json.dumps(ANSWERED)[:-2]})
    assert read_step(broken, ()).added_messages(first) is None


def test_words_that_a_template_adds_to_a_later_prompt_are_kept():
    later = [*ANSWERED, message("user", "Answer from this: the shop opens at nine.")]
    invocation = only(agent(), chat(2, 1, ASKED, [asks("call_1")]), tool(3, 1), chat(4, 1, later))
    assert invocation.rewritten_prompts == ["Answer from this: the shop opens at nine."]
