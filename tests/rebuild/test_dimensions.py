import json

import pytest
from click.testing import CliRunner

import harnest_otel
from harnest_otel.cli.main import main
from harnest_otel.config import load_config
from harnest_otel.model import ConfigError, ModelCall
from tests.support.criteria import case
from tests.support.export_requests import CHAT, span, traces, write_requests

AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk"}


@pytest.fixture
def write(tmp_path):
    def write(config, *requests):
        (tmp_path / "config.yaml").write_text(config)
        return str(tmp_path / "config.yaml"), write_requests(tmp_path / "traces.pb", *requests)

    return write


def turn(trace=1, own=None, http=None, gateway=None, resource=None):
    call = span(trace, 4, CHAT | {"gen_ai.request.model": "gpt-4.1"} | (own or {}), parent=3)
    server = span(trace, 2, {"http.route": "/chat"} | (http or {}), parent=1)
    resource = {"service.version": "1.2"} | (resource or {})
    return (
        traces(call, span(trace, 3, AGENT, parent=2), server, resource=resource),
        traces(span(trace, 1, gateway or {}), service="gateway"),
    )


def test_the_nearest_value_wins(write):
    everywhere = {"own": "far", "http": "far", "gateway": "far", "resource": "resource"}
    requests = turn(
        own={"own": "call"},
        http={"own": "far", "http": "server", "flag": True, "empty": ""},
        gateway={"own": "far", "http": "far", "gateway": 7},
        resource=everywhere,
    )
    header = requests[0].resource_spans[0].scope_spans[0].spans[2].attributes.add(key="header")
    header.value.array_value.values.add(string_value="a")
    config, path = write("dimensions: [own, http, gateway, resource, flag, header, empty, absent]", *requests)
    for command in "inspect", "score":
        row = json.loads(CliRunner().invoke(main, [command, "--json", "--config", config, path]).stdout)
        assert (row["environment"], row["user_id"]) == (None, None)
        assert row["dimensions"] == {
            "release": "1.2",
            "model": "gpt-4.1",
            "own": "call",
            "http": "server",
            "gateway": "7",
            "resource": "resource",
            "flag": "true",
            "header": "a",
        }


def test_a_match_sees_the_http_span_above_the_agent_and_nothing_else_of_it_is_kept(write):
    requests = *turn(1, http={"tenant.id": "acme"}), *turn(2, http={"tenant.id": "globex"})
    config, path = write("overrides: [{match: {attributes: {tenant.id: acme}}, criteria: {latency: 1}}]", *requests)
    scored = harnest_otel.score(harnest_otel.read(path, config=config), config=config)
    assert [results[0].metric == "latency" for _, results in scored] == [True, False]
    assert all("http.route" not in each.attributes and "tenant.id" not in each.dimensions for each, _ in scored)


def test_a_cycle_of_parents_ends(write):
    spans = span(1, 1, {"tenant.id": "acme"}, parent=2), span(1, 2, {}, parent=1), span(1, 3, AGENT, parent=2)
    config, path = write("dimensions: tenant.id", traces(*spans))
    assert [each.dimensions for each in harnest_otel.read(path, config=config)] == [{"tenant.id": "acme"}]


def test_the_model_is_the_one_that_wrote_the_answer():
    calls = [ModelCall(model="writer", text="Hi."), ModelCall(model="guard", text="safe", agent="forecaster")]
    assert case(model_calls=calls, final_response="Hi.").invocation.dimensions["model"] == "writer"
    calls.append(ModelCall(model="helper", agent="another"))
    assert case(model_calls=calls, final_response=None).invocation.dimensions["model"] == "guard"


@pytest.mark.parametrize(("typed", "cause"), [("[release]", "built in"), ("tenant.id, app.intent", "write a list")])
def test_a_name_that_is_no_attribute_is_refused(write, typed, cause):
    with pytest.raises(ConfigError, match=cause):
        load_config(write(f"dimensions: {typed}")[0])
