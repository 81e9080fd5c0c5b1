"""Criteria, cases and a gate for testing one metric at a time."""

from contextlib import asynccontextmanager

import pytest

from harnest_otel.config import Config, CriterionConfig, Judge
from harnest_otel.demo.judge import ScriptedJudge
from harnest_otel.metrics.catalogue import build
from harnest_otel.metrics.judge import attempts
from harnest_otel.metrics.protocol import BudgetSpent, Request
from harnest_otel.model import AgentDetails, Case, Invocation, ModelCall, ToolCall, ToolDefinition


@pytest.fixture
def judge(monkeypatch):
    monkeypatch.setattr(attempts, "FIRST_PAUSE_SECONDS", 0.001)
    with ScriptedJudge() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


def bind(name, options=None, *, judge=None, trajectory=None, **criterion):
    config = Config(judge=Judge(**judge or {}), trajectory=trajectory)
    bound = build(Request(name, CriterionConfig(options=options or {}, **criterion), config, config))
    for service in bound.services:
        service.connect()
    return bound


def rubric(rubric_id, text):
    return {"rubricId": rubric_id, "rubricContent": {"textProperty": text}}


def case(golden=None, earlier=(), **changes):
    tools = [ToolDefinition(name="get_weather", description="Tells the weather.", parameters={"type": "object"})]
    fields = {
        "trace_id": "a" * 32,
        "span_id": "b" * 16,
        "service": "weather",
        "agent": "forecaster",
        "start_ns": 0,
        "end_ns": 1_500_000_000,
        "conversation_id": "chat",
        "user_text": "What is the weather in Oslo?",
        "final_response": "It is 4 degrees in Oslo.",
        "tool_calls": [ToolCall(name="get_weather", args={"city": "Oslo"}, result={"celsius": 4}, start_ns=2)],
        "model_calls": [
            ModelCall(model="m", input_tokens=100, output_tokens=20, cost_usd=0.1, start_ns=start) for start in (1, 3)
        ],
        "agents": [AgentDetails(name="forecaster", instructions="Report the weather.", tools=tools)],
    }
    return Case(Invocation(**fields | changes), golden, earlier)


class RecordingGate:
    def __init__(self, allowed=1000):
        self.allowed = allowed
        self.calls = []

    @asynccontextmanager
    async def admit(self, call):
        if len(self.calls) >= self.allowed:
            raise BudgetSpent("The day's budget is spent.")
        self.calls.append(call)
        yield
