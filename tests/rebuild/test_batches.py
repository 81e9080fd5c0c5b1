"""Traces that are rebuilt in step stay apart."""

from harnest_otel.rebuild import invocations, rebuild, rebuild_each
from tests.rebuild.spans import PRICES, names, telemetry


def readings(rebuilt):
    return [run.invocation for run in rebuilt.runs], rebuilt.links, rebuilt.unknown


def test_a_batch_gives_what_each_trace_gives_alone():
    traces = [telemetry(name) for name in names()[::3]]
    alone = [rebuild(*trace, PRICES) for trace in traces]
    assert list(map(readings, rebuild_each(traces, PRICES))) == list(map(readings, alone))


def test_a_trace_that_fails_in_a_late_stage_is_unknown_and_costs_no_other(monkeypatch):
    traces = [telemetry(name) for name in names("adk/*")[:3]]
    expected = [readings(rebuild(*trace, PRICES)) for trace in traces]
    failing = expected[1][0][-1]

    def find_gaps(invocation, *rest, real=invocations.find_gaps):
        return 1 / 0 if invocation.span_id == failing.span_id else real(invocation, *rest)

    monkeypatch.setattr(invocations, "find_gaps", find_gaps)
    first, failed, last = rebuild_each(traces, PRICES)
    assert (readings(first), readings(last)) == (expected[0], expected[2])
    assert not failed.runs
    assert failed.unknown
