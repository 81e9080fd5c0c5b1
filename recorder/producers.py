"""The set-ups that are recorded: a framework, its instrumentation, their settings, and the scenarios they can play."""

from dataclasses import dataclass, field

from recorder.script import Json, kind_of

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
LATEST = {"OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental"}
IN_SPANS = {**LATEST, CAPTURE: "SPAN_ONLY"}
HIDE_ADK = {"ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS": "false", CAPTURE: "NO_CONTENT"}
HIDE_OPENINFERENCE = {"OPENINFERENCE_HIDE_INPUTS": "true", "OPENINFERENCE_HIDE_OUTPUTS": "true"}
HIDE_OPENLLMETRY = {"TRACELOOP_TRACE_CONTENT": "false"}

CORE = ("one_tool", "parallel_tools", "tool_error", "multi_turn", "streaming", "model_error")
BASE = (*CORE, "plain", "multi_step", "http_server")
AGENT = (*BASE, "agent_as_tool")
FULL = (*AGENT, "handoff", "tool_crash", "rag", "remote_parent")
GRAPH = (*AGENT, "handoff", "rag", "rag_chain")

OI_LANGCHAIN = "openinference.instrumentation.langchain:LangChainInstrumentor"
OI_OPENAI = "openinference.instrumentation.openai:OpenAIInstrumentor"
OPENLLMETRY_LANGCHAIN = "opentelemetry.instrumentation.langchain:LangchainInstrumentor"
GENAI_OPENAI = "opentelemetry.instrumentation.genai.openai:OpenAIInstrumentor"

_LANGGRAPH = "langgraph langchain langchain-openai"
_NODE_SDK = "@opentelemetry/api @opentelemetry/exporter-trace-otlp-http @opentelemetry/resources zod"
_NODE_TRACING = f"{_NODE_SDK} @opentelemetry/sdk-trace-base @opentelemetry/sdk-trace-node"
PYTHON_TRACING = "opentelemetry-sdk opentelemetry-exporter-otlp-proto-http opentelemetry-instrumentation-wsgi"
# Most are unpinned, so that a new recording shows how the dialects have moved.
ENVIRONMENTS = {
    "adk": "google-adk litellm",
    "adk28": "google-adk==2.8.*",
    "adk_openinference": "google-adk openinference-instrumentation-google-adk",
    "agents_openinference": "openai-agents openinference-instrumentation-openai-agents",
    "agents_v2": "openai-agents opentelemetry-instrumentation-openai-agents-v2",
    "langsmith": f"{_LANGGRAPH} langsmith[otel]",
    "mixed": f"{_LANGGRAPH} opentelemetry-instrumentation-langchain openinference-instrumentation-openai",
    "openinference": f"{_LANGGRAPH} openinference-instrumentation-langchain openinference-instrumentation-openai",
    "openllmetry": f"{_LANGGRAPH} opentelemetry-instrumentation-langchain opentelemetry-instrumentation-openai",
    "openllmetry_047": f"{_LANGGRAPH} opentelemetry-instrumentation-langchain==0.47.5 "
    "opentelemetry-semantic-conventions-ai==0.4.13 wrapt<2 opentelemetry-sdk==1.38.0",
    # The instrumentation imports httpx without declaring it, and a module that newer utilities lack.
    "openai_v2": "openai opentelemetry-instrumentation-openai-v2 httpx opentelemetry-util-genai==0.4b0",
    "otel_genai": f"{_LANGGRAPH} openai-agents opentelemetry-instrumentation-genai-langchain "
    "opentelemetry-instrumentation-genai-openai opentelemetry-instrumentation-genai-openai-agents",
    "pydantic_ai": "pydantic-ai-slim[openai]",
    "strands": "strands-agents[openai]",
    "vercel6": f"ai@6 @ai-sdk/openai@3 {_NODE_TRACING}",
    "vercel7": f"ai@7 @ai-sdk/openai@4 @ai-sdk/otel@1 {_NODE_TRACING}",
    "mastra": "@mastra/core @mastra/observability @mastra/otel-exporter @opentelemetry/exporter-trace-otlp-proto zod",
    "genkit": "github.com/firebase/genkit/go",
    "langfuse": f"{_LANGGRAPH} langfuse",
    "litellm": "litellm",
    "llamaindex": "llama-index-core llama-index-llms-openai openinference-instrumentation-llama-index",
    "mlflow": "mlflow-tracing openai",
    "openlit": "openlit>=1.45 openai",
    "traceloop": "traceloop-sdk openai httpx",
}


@dataclass(frozen=True)
class Producer:
    environment: str
    app: str
    """The file `apps/APP_app.py` or `apps/APP_app.mjs`, or the Go or Maven project `apps/APP/`."""
    scenarios: tuple[str, ...]
    env: dict[str, str] = field(default_factory=dict)
    hide: dict[str, str] | None = None
    """The further variables of the `no_content` scenario. None leaves that scenario out."""
    instrumentors: tuple[str, ...] = ()
    vendor: str | None = None
    """The function in `apps/vendors.py` that sets up an SDK around the application."""

    def played(self, script: Json) -> list[str]:
        kinds = self.scenarios if self.hide is None else (*self.scenarios, "no_content")
        return [scenario for scenario in script["scenarios"] if kind_of(scenario) in kinds]


_FIRST_PRODUCERS = {
    "adk": Producer("adk", "adk", FULL, hide=HIDE_ADK),
    "adk_span_content": Producer("adk", "adk", (*FULL, "truncated", "many_tools"), IN_SPANS),
    "adk_log_content": Producer("adk", "adk", (*AGENT, "handoff"), {CAPTURE: "true"}),
    "adk_schema1": Producer("adk", "adk", FULL, {"ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN": "1"}, HIDE_ADK),
    "adk_litellm": Producer("adk", "adk", (*CORE, "handoff"), {CAPTURE: "SPAN_AND_EVENT"}),
    "adk28": Producer("adk28", "adk", (*FULL, "truncated"), hide=HIDE_ADK),
    "adk28_experimental": Producer("adk28", "adk", (*CORE, "handoff"), {**LATEST, CAPTURE: "SPAN_AND_EVENT"}),
    "adk_openinference": Producer(
        "adk_openinference",
        "adk",
        (*AGENT, "handoff", "many_tools"),
        hide=HIDE_OPENINFERENCE | HIDE_ADK,
        instrumentors=("openinference.instrumentation.google_adk:GoogleADKInstrumentor",),
    ),
    "langgraph_openinference": Producer(
        "openinference",
        "langgraph",
        (*FULL, "rag_chain", "many_tools", "truncated"),
        hide=HIDE_OPENINFERENCE,
        instrumentors=(OI_LANGCHAIN,),
    ),
    "langgraph_openllmetry": Producer(
        "openllmetry",
        "langgraph",
        (*GRAPH, "tool_crash"),
        hide=HIDE_OPENLLMETRY,
        instrumentors=(OPENLLMETRY_LANGCHAIN,),
    ),
    "langgraph_openllmetry_047": Producer(
        "openllmetry_047",
        "langgraph",
        (*CORE, "handoff", "many_tools"),
        hide=HIDE_OPENLLMETRY,
        instrumentors=(OPENLLMETRY_LANGCHAIN,),
    ),
    "langgraph_otel_genai": Producer(
        "otel_genai",
        "langgraph",
        GRAPH,
        IN_SPANS,
        {CAPTURE: "NO_CONTENT"},
        ("opentelemetry.instrumentation.genai.langchain:LangChainInstrumentor",),
    ),
    "langgraph_langsmith": Producer(
        "langsmith",
        "langgraph",
        GRAPH,
        {"LANGSMITH_TRACING": "true", "LANGSMITH_TRACING_MODE": "otel"},
        {"LANGSMITH_HIDE_INPUTS": "true", "LANGSMITH_HIDE_OUTPUTS": "true"},
    ),
    "double_openinference": Producer(
        "openinference",
        "langgraph",
        ("one_tool", "multi_turn", "streaming", "http_server"),
        instrumentors=(OI_LANGCHAIN, OI_OPENAI),
    ),
    "double_openllmetry": Producer(
        "openllmetry",
        "langgraph",
        ("one_tool", "streaming", "http_server"),
        instrumentors=(OPENLLMETRY_LANGCHAIN, "opentelemetry.instrumentation.openai:OpenAIInstrumentor"),
    ),
    "double_mixed": Producer(
        "mixed",
        "langgraph",
        ("one_tool", "parallel_tools", "streaming", "http_server"),
        instrumentors=(OPENLLMETRY_LANGCHAIN, OI_OPENAI),
    ),
    "openai_v2": Producer(
        "openai_v2",
        "openai_loop",
        (*BASE, "remote_parent"),
        {CAPTURE: "true"},
        {CAPTURE: "false"},
        ("opentelemetry.instrumentation.openai_v2:OpenAIInstrumentor",),
    ),
    "openai_otel_genai": Producer("otel_genai", "openai_loop", (*CORE, "http_server"), IN_SPANS, None, (GENAI_OPENAI,)),
    "pydantic_ai": Producer(
        "pydantic_ai", "pydantic_ai", (*AGENT, "tool_crash", "remote_parent", "truncated"), hide={}
    ),
    "openai_agents_openinference": Producer(
        "agents_openinference",
        "openai_agents",
        (*AGENT, "handoff"),
        hide=HIDE_OPENINFERENCE,
        instrumentors=("openinference.instrumentation.openai_agents:OpenAIAgentsInstrumentor",),
    ),
    "openai_agents_v2": Producer(
        "agents_v2",
        "openai_agents",
        (*CORE, "handoff", "agent_as_tool"),
        instrumentors=("opentelemetry.instrumentation.openai_agents:OpenAIAgentsInstrumentor",),
    ),
    "openai_agents_otel_genai": Producer(
        "otel_genai",
        "openai_agents",
        (*CORE, "handoff", "agent_as_tool"),
        IN_SPANS,
        instrumentors=("opentelemetry.instrumentation.genai.openai_agents:OpenAIAgentsInstrumentor", GENAI_OPENAI),
    ),
    "strands": Producer(
        "strands", "strands", AGENT, hide={"OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_unredacted_attributes="}
    ),
    "strands_experimental": Producer("strands", "strands", (*CORE, "agent_as_tool"), LATEST),
    "vercel_ai6": Producer("vercel6", "vercel", (*CORE, "plain", "multi_step", "agent_as_tool"), hide={}),
    "vercel_ai7": Producer("vercel7", "vercel", (*CORE, "plain", "multi_step", "agent_as_tool"), hide={}),
}
_LOOP = (*CORE, "plain", "multi_step")


def _without(left_out: str) -> tuple[str, ...]:
    return tuple(kind for kind in _LOOP if kind != left_out)


FURTHER_PRODUCERS = {
    "spring_ai": Producer("spring_ai", "spring_ai", _without("streaming")),
    "spring_ai_content": Producer("spring_ai", "spring_ai", _without("streaming"), {"CONTENT": "true"}),
    # A tool's error always ends Genkit's turn.
    "genkit_go": Producer("genkit", "genkit", (*_without("tool_error"), "tool_crash")),
    # Mastra retries a failed call whatever it is told.
    "mastra": Producer("mastra", "mastra", _without("model_error"), {"MASTRA_TELEMETRY_DISABLED": "1"}),
    "langfuse": Producer("langfuse", "openai_loop", _LOOP, vendor="langfuse"),
    "langgraph_langfuse": Producer(
        "langfuse", "langgraph", (*_LOOP, "agent_as_tool", "handoff", "rag"), vendor="langfuse"
    ),
    "litellm": Producer(
        "litellm", "openai_loop", _without("streaming"), {"USE_OTEL_LITELLM_REQUEST_SPAN": "true"}, vendor="litellm"
    ),
    "llamaindex": Producer(
        "llamaindex",
        "llamaindex",
        _LOOP,
        instrumentors=("openinference.instrumentation.llama_index:LlamaIndexInstrumentor",),
    ),
    "mlflow": Producer(
        "mlflow",
        "openai_loop",
        _LOOP,
        {"OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf", "MLFLOW_DISABLE_TELEMETRY": "true"},
        vendor="mlflow",
    ),
    "openlit": Producer("openlit", "openai_loop", _LOOP, vendor="openlit"),
    "traceloop": Producer("traceloop", "openai_loop", _LOOP, vendor="traceloop"),
}
"""Only the tests of the rebuild read these, so they have an archive of their own."""
PRODUCERS = _FIRST_PRODUCERS | FURTHER_PRODUCERS
