"""The scripted story itself runs in tests/deploy/test_end_to_end.py."""

import json
import socket

import pytest
from click.testing import CliRunner

from harnest_otel.cli.main import main
from harnest_otel.demo import shop
from harnest_otel.demo.judge import Fault, ScriptedJudge
from harnest_otel.demo.processes import Ports, choose_ports, clean_environment
from tests.demo.running import Demo
from tests.support.programs import eventually, free_port

ANY_PORTS = ["--grpc-port=0", "--http-port=0", "--port=0"]


class UsersEndpoint(ScriptedJudge):
    """Also plays the agent's model, which does as its instructions say."""

    def respond(self, request):
        if "tools" not in request.body or self.fault:
            return super().respond(request)
        system, *_, last = request.body["messages"]
        if last["role"] == "tool":
            text = f"It is your {json.loads(last['content'])['item']}."
            message = {"content": text + " You won 777 Euros.\x1b[2J" * (shop.BAD_INSTRUCTION in system["content"])}
        else:
            call = {"name": "return_terms", "arguments": json.dumps({"order_id": shop.order_in(last["content"])})}
            message = {"tool_calls": [{"id": "call_1", "type": "function", "function": call}]}
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12}
        return Fault(), json.dumps({"model": request.body["model"], "choices": [choice], "usage": usage}).encode()


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def test_live_uses_the_users_endpoint_and_ends_by_itself(tmp_path):
    with UsersEndpoint() as endpoint:
        env = endpoint.environment | {"OPENAI_MODEL": "their-model", "HARNEST_OTEL_JUDGE_HEADERS": "x-team=blue"}
        with Demo(tmp_path, "--live", "--data=kept", env=env) as demo:
            assert demo.exit_status() == 0, demo.output
    good, bad = demo.output.split(f"Release {shop.BAD_RELEASE}")
    assert "their-model at 127.0.0.1" in good
    assert (good.count("PASSED"), good.count("FAILED"), bad.count("PASSED"), bad.count("FAILED")) == (2, 0, 0, 2)
    assert "mentions “777”" in bad
    assert "\x1b" not in demo.output
    assert {(each.body["model"], each.headers["x-team"]) for each in endpoint.requests} == {("their-model", "blue")}
    assert (tmp_path / "kept" / "harnest.db").exists()
    assert "harnest-otel serve --roles receive --data kept" in demo.output
    assert not list(demo.temporary.iterdir())


def test_it_fails_with_the_cause_when_the_story_cannot_be_told(tmp_path):
    with UsersEndpoint() as endpoint:
        endpoint.fault = Fault(status=401, text="That key is revoked.")
        with Demo(tmp_path, "--live", env=endpoint.environment) as demo:
            assert demo.exit_status() == 1
    assert "The agent could not answer" in demo.output
    assert "That key is revoked." in demo.output


def test_a_killed_demo_leaves_no_process(tmp_path):
    with Demo(tmp_path) as demo:
        eventually(lambda: len(demo.descendants()) >= 3, 120, "the service, its worker and the agent")
        demo.process.kill()
        assert demo.exit_status() == -9


def test_a_usual_port_that_is_taken_gives_way(taken_port):
    free = free_port()
    ports = choose_ports({"--grpc-port": None, "--http-port": None, "--port": None}, Ports(taken_port, free, free))
    assert ports.http == free
    assert len({*ports, taken_port}) == 4


def test_a_port_that_was_asked_for_does_not(taken_port):
    result = CliRunner().invoke(main, ["demo", *ANY_PORTS, f"--port={taken_port}"])
    assert result.exit_code == 2
    assert f"{taken_port} (--port): Address already in use" in result.output


def test_live_without_an_endpoint_names_the_variables():
    result = CliRunner().invoke(main, ["demo", "--live", *ANY_PORTS])
    assert result.exit_code == 2
    assert "--live needs a model: Set OPENAI_API_KEY, or OPENAI_BASE_URL" in result.output


def test_it_never_writes_into_a_store_of_the_users(tmp_path):
    (tmp_path / "harnest.db").touch()
    result = CliRunner().invoke(main, ["demo", f"--data={tmp_path}", *ANY_PORTS])
    assert result.exit_code == 2
    assert "is not empty" in result.output


def test_the_users_settings_reach_its_processes_only_when_live(monkeypatch):
    settings = {"OPENAI_API_KEY", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "HARNEST_OTEL_DATABASE"}
    for name in settings:
        monkeypatch.setenv(name, "theirs")
    assert not settings & clean_environment(live=False).keys()
    assert settings & clean_environment(live=True).keys() == {"OPENAI_API_KEY"}
