"""LangGraph (langchain.agents.create_agent and hand-built StateGraphs)."""

import os

import vendors
from harness import MAIN, OPTIONS, SUB, URL, Ask, documents, make_tool, run
from langchain import agents
from langchain.agents.middleware import wrap_tool_call
from langchain.tools import ToolRuntime
from langchain_core.documents import Document
from langchain_core.messages import ToolMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import tool
from langchain_core.tracers.langchain import wait_for_all_tracers
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

TRANSFER = {
    "name": "transfer_to_" + SUB["name"],
    "args": {},
    "result": "Transferred to " + SUB["name"],
    "as_tool": True,
}


class KnowledgeBase(BaseRetriever):
    docs: list[str]

    def _get_relevant_documents(self, query, *, run_manager):
        return [Document(id=f"kb-{i}", page_content=d, metadata={"source": f"kb-{i}"}) for i, d in enumerate(self.docs)]


class RagState(MessagesState):
    context: str


@wrap_tool_call
def report_tool_errors(request, handler):
    try:
        return handler(request)
    except RuntimeError as e:
        return ToolMessage(
            f"Error: {e}", tool_call_id=request.tool_call["id"], name=request.tool_call["name"], status="error"
        )


def model(spec):
    return ChatOpenAI(
        model=spec["openai"], base_url=URL + "/v1", max_retries=0, stream_usage=True, use_responses_api=False
    )


def run_config(session):
    config = {"configurable": {"thread_id": session}}
    if OPTIONS["vendor"] == "langfuse":
        config |= {"callbacks": [vendors.langfuse_callbacks()], "metadata": {"langfuse_session_id": session}}
    return config


def build(scenario: str, session: str) -> Ask:
    retriever = KnowledgeBase(docs=documents())

    def agent(spec, extra=(), **kw):
        search = (lambda args: retriever.invoke(*args.values())) if scenario == "rag" else None
        own = [tool(make_tool(n, is_async=scenario == "streaming", before=search)) for n in spec["tools"]]
        # Looked up late, since an instrumentation may replace it.
        return agents.create_agent(
            model(spec), own + list(extra), system_prompt=spec["prompt"], name=spec["name"], **kw
        )

    saver = InMemorySaver()
    if scenario == "handoff":

        @tool(TRANSFER["name"], description=SUB["description"])
        def transfer(runtime: ToolRuntime):
            done = ToolMessage(TRANSFER["result"], name=TRANSFER["name"], tool_call_id=runtime.tool_call_id)
            return Command(
                goto=SUB["name"], graph=Command.PARENT, update={"messages": [*runtime.state["messages"], done]}
            )

        g = StateGraph(MessagesState).add_node(MAIN["name"], agent(MAIN, [transfer])).add_node(SUB["name"], agent(SUB))
        graph = g.add_edge(START, MAIN["name"]).compile(checkpointer=saver)
    elif scenario == "agent_as_tool":
        sub = agent(SUB)

        @tool(SUB["name"], description=SUB["description"])
        def delegate(request: str) -> str:
            return sub.invoke({"messages": [{"role": "user", "content": request}]})["messages"][-1].content

        graph = agent(MAIN, [delegate], checkpointer=saver)
    elif scenario == "rag_chain":
        chain = ChatPromptTemplate(
            [("system", MAIN["prompt"]), ("user", "Context:\n{context}\n\nQuestion: {question}")]
        ) | model(MAIN)

        def retrieve(state):
            return {"context": "\n".join(d.page_content for d in retriever.invoke(state["messages"][-1].content))}

        def generate(state):
            return {
                "messages": [chain.invoke({"context": state["context"], "question": state["messages"][-1].content})]
            }

        graph = (
            StateGraph(RagState)
            .add_sequence([retrieve, generate])
            .add_edge(START, "retrieve")
            .compile(checkpointer=saver)
        )
    else:
        graph = agent(MAIN, checkpointer=saver, middleware=[report_tool_errors] if scenario == "tool_error" else [])
    config = run_config(session)

    def ask(text: str) -> str | None:
        return graph.invoke({"messages": [{"role": "user", "content": text}]}, config)["messages"][-1].content

    async def stream(text: str) -> str | None:
        async for _ in graph.astream({"messages": [{"role": "user", "content": text}]}, config, stream_mode="messages"):
            pass
        return graph.get_state(config).values["messages"][-1].content

    return stream if scenario == "streaming" else ask


def flush():
    if os.environ.get("LANGSMITH_TRACING") == "true":
        wait_for_all_tracers()


run(build, {"delegate_arg": "request", "transfer": TRANSFER}, flush)
