"""Chat messages in one form.

Instrumentations pass on whatever their framework holds, so the same shapes turn up in many dialects: the GenAI
conventions' parts, OpenAI's chat and Responses items, Gemini's contents, Anthropic's and Bedrock's blocks, the Vercel
AI SDK's and Genkit's parts, and LangChain's serialised messages.
"""

from dataclasses import dataclass, field
from typing import Any

from harnest_otel.model import ToolCall
from harnest_otel.rebuild.values import (
    as_dict,
    as_list,
    as_name,
    as_text,
    bounded,
    dumps,
    first,
    placeholder,
    structured,
)

_ROLES = {
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "model": "assistant",
    "ai": "assistant",
    "AIMessageChunk": "assistant",
    "system": "system",
    "developer": "system",
    "tool": "tool",
    "function": "tool",
    "chatbot": "assistant",
}
_ROLES |= {spelling(name): role for name, role in _ROLES.items() for spelling in (str.capitalize, str.upper)}
_LANGCHAIN_CLASSES = {"HumanMessage": "human", "AIMessage": "ai", "SystemMessage": "system", "ToolMessage": "tool"}
_TEXT_TYPES = frozenset({"text", "input_text", "output_text", "refusal"})
_CALL_TYPES = frozenset({"tool_call", "tool-call", "tool_use", "mcp_tool_use", "function_call", "function"})
_RESULT_TYPES = frozenset(
    {"tool_call_response", "tool-result", "tool_result", "mcp_tool_result", "function_call_output", "function_result"}
)
_RESULT_PARTS = ("function_response", "functionResponse", "toolResult", "toolResponse")
PROVIDER_TOOLS = frozenset({"web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call"})
"""The Responses API's items for the tools that OpenAI ran. Some instrumentations make tool calls of them."""
_PROVIDER_TYPES = PROVIDER_TOOLS | {"server_tool_call", "server_tool_call_response", "server_tool_use"}
_PROVIDER_PARTS = ("executable_code", "executableCode", "code_execution_result", "codeExecutionResult")
_PROVIDED_KEYS = ("server_tool_call_response", "results", "outputs", "output", "content")
_MEDIA_TYPES = frozenset({"blob", "uri", "file", "file_data", "binary", "document", "input_file", "media"})
_MEDIA_KEYS = ("inline_data", "inlineData", "file_data", "fileData", "media", "image", "audio", "video", "document")
_ITEM_TYPES = ("function_call", "mcp_call", "function_call_output", *PROVIDER_TOOLS)
_CONTENT_KEYS = ("content", "contents", "blocks", "text")
_CALL_ID_KEYS = ("call_id", "toolCallId", "toolUseId", "tool_use_id", "tool_call_id", "ref", "id")
_ARGUMENT_KEYS = ("arguments", "args", "input")
_RESULT_KEYS = ("response", "result", "output", "content")


@dataclass(slots=True)
class Message:
    role: str
    """system, user, assistant or tool; or summary, for what stands in for the earlier part of a long conversation."""
    texts: list[str] = field(default_factory=list)
    """What was said aloud, part by part. Reasoning is left out."""
    calls: list[ToolCall] = field(default_factory=list)
    """The tools that it asks for."""
    results: list[ToolCall] = field(default_factory=list)
    """The tool results that it brings."""
    said_before_results: int = 0
    """How many of `texts` came before its last tool result."""
    provided: tuple[str, ...] | None = None
    """What the provider's own tools, such as web search, were recorded to find. None if none ran."""

    @property
    def text(self) -> str | None:
        if len(self.texts) == 1:
            return self.texts[0] or None
        # A model's parts are pieces of one stream; anyone else's are separate blocks.
        return ("" if self.role == "assistant" else "\n").join(self.texts) or None


def said(role: str, value: Any) -> Message | None:
    """A message of plain text, if there is any."""
    text = as_text(value)
    return Message(role, [text]) if text else None


def read_messages(values: Any) -> list[Message]:
    return [message for value in as_list(values) if (message := read_message(value))]


def read_reply(values: Any) -> Message | None:
    """A model's output as one message. Some APIs give each call, or each streamed chunk, a message of its own."""
    if type(values) is list and len(values) == 1:
        return read_message(values[0], "assistant")
    messages = [message for value in as_list(values) if (message := read_message(value, "assistant"))]
    if not messages:
        return None
    reply = messages[0]
    for message in messages[1:]:
        if message.provided is not None:
            reply.provided = (*(reply.provided or ()), *message.provided)
        if message.results or message.provided is not None:
            reply.said_before_results = len(reply.texts) + message.said_before_results
        reply.texts += message.texts
        reply.calls += message.calls
        reply.results += message.results
    return reply


def read_message(value: Any, default_role: str | None = None) -> Message | None:
    if type(value) is not dict:
        return None
    if "role" not in value:
        value = _unwrapped(value)
    kind = value.get("role") or value.get("type")
    role = _ROLES.get(kind, default_role) if type(kind) is str else default_role
    if kind not in ("user", "assistant") and kind in _ITEM_TYPES:
        return read_content("tool" if kind == "function_call_output" else "assistant", [value])
    if role is None or kind == "reasoning":
        return None
    content = value["parts"] if "parts" in value else value.get("content") or first(value, _CONTENT_KEYS)
    if role == "tool" and not _holds_results(content):
        text = read_content(role, content).text if "parts" in value else content
        return Message(role, results=[_tool_message(value, text)])
    message = read_content(role, content)
    if role == "assistant":
        # LangChain repeats here the calls that are also blocks of the content.
        if calls := value.get("tool_calls") or value.get("toolCalls") or value.get("function_call"):
            message.calls = read_calls(calls)
        elif not message.calls and "additional_kwargs" in value and "tool_calls" not in value:
            message.calls = read_calls(as_dict(value["additional_kwargs"]).get("tool_calls"))
        if not message.texts and (refusal := as_text(value.get("refusal"))):
            message.texts.append(refusal)
    return message


def read_calls(value: Any) -> list[ToolCall]:
    """From one request for a tool or a list of them, as data or as JSON."""
    calls = value if type(value) is list else structured(value)
    return [_call(call) for call in map(structured, calls if type(calls) is list else [calls]) if type(call) is dict]


def read_content(role: str, content: Any) -> Message:
    if type(content) is str:
        return Message(role, [text] if (text := as_text(content)) else [], [], [])
    message = Message(role, [], [], [])
    for part in content if type(content) is list else (content,):
        if type(part) is not dict:
            if text := as_text(part):
                message.texts.append(text)
        elif type(kind := part.get("type")) is str:
            _add_typed_part(message, kind, part)
        else:
            _add_keyed_part(message, part)
    return message


def tool_result(value: Any) -> Any:
    """What a tool returned, out of the text blocks and the JSON string that frameworks put it in."""
    if type(value) is list and value and all(map(_is_text_block, value)):
        value = "\n".join(block["text"] for block in value)
    return structured(value)


def last_user_index(messages: list[Message]) -> int:
    """Where this turn starts, or -1. Tool results travel under the user's role too."""
    for index in range(len(messages) - 1, -1, -1):
        if messages[index].role == "user" and not messages[index].results:
            return index
    return -1


def _unwrapped(value: dict[str, Any]) -> dict[str, Any]:
    """A LangChain message's own fields."""
    if type(fields := value.get("data")) is dict:
        return {"type": value.get("type"), **fields}
    if type(fields := value.get("kwargs")) is dict:
        return {"type": _LANGCHAIN_CLASSES.get(dumps((as_list(value.get("id")) or [""])[-1])), **fields}
    return value


def _add_typed_part(message: Message, kind: str, part: dict[str, Any]) -> None:
    if kind in _TEXT_TYPES:
        if text := as_text(part.get("content") or part.get("text") or part.get("refusal")):
            message.texts.append(text)
            if message.role == "summary":
                message.role = "user"
    elif kind in _CALL_TYPES:
        message.calls.append(_call(part))
    elif kind in _RESULT_TYPES:
        message.results.append(_result(part))
        message.said_before_results = len(message.texts)
    elif kind == "mcp_call":  # The provider ran it, so the one item holds the request and the result.
        message.calls.append(_call(part))
        error = part.get("error")
        message.results.append(_outcome(part.get("name"), part.get("id"), error or part.get("output"), bool(error)))
        message.said_before_results = len(message.texts)
    elif kind in _PROVIDER_TYPES or kind.endswith("_tool_result"):
        _add_provided(message, part)
    elif kind == "compaction":
        if not message.texts and message.role == "user":
            message.role = "summary"
    elif kind in _MEDIA_TYPES:
        message.texts.append(placeholder(first(part, ("modality", "mime_type", "mediaType", "media_type"))))
    elif (stand_in := placeholder(kind)) != "[file]":
        message.texts.append(stand_in)


def _add_keyed_part(message: Message, part: dict[str, Any]) -> None:
    """Gemini, Bedrock and Genkit tell a part's kind by the key that it sets."""
    if text := part.get("text"):
        if not part.get("thought") and (text := as_text(text)):
            message.texts.append(text)
    elif (
        call := part.get("function_call") or part.get("functionCall") or part.get("toolUse") or part.get("toolRequest")
    ):
        message.calls.append(_call(as_dict(call)))
    elif result := next(filter(None, map(part.get, _RESULT_PARTS)), None):
        message.results.append(_result(as_dict(result)))
        message.said_before_results = len(message.texts)
    elif ran := next(filter(None, map(part.get, _PROVIDER_PARTS)), None):
        _add_provided(message, as_dict(ran))
    elif key := next((key for key in _MEDIA_KEYS if part.get(key)), None):
        message.texts.append(placeholder(first(as_dict(part[key]), ("mime_type", "mimeType", "contentType")) or key))


def _add_provided(message: Message, part: dict[str, Any]) -> None:
    """Anthropic encrypts the pages that its search found, and their titles alone would be misleading evidence."""
    found = first(part, _PROVIDED_KEYS)
    is_empty = not found or (type(found) is dict and found.keys() == {"type"})
    texts = [] if is_empty or '"encrypted_content"' in (text := dumps(bounded(found))) else [text]
    message.provided, message.said_before_results = (*(message.provided or ()), *texts), len(message.texts)


def _call(value: dict[str, Any]) -> ToolCall:
    function = value.get("function")
    if type(function) is not dict:
        function = value
    return ToolCall(
        name=as_name(function.get("name") or function.get("toolName")) or "unknown",
        args=structured(first(function, _ARGUMENT_KEYS)),
        call_id=as_name(first(value, _CALL_ID_KEYS)),
    )


def _result(value: dict[str, Any]) -> ToolCall:
    result = first(value, _RESULT_KEYS)
    failed = value.get("status") == "error" or value.get("is_error") is True
    if "toolCallId" in value and type(result) is dict and result.keys() >= {"type", "value"}:
        failed, result = result["type"] in ("error-text", "error-json"), result["value"]
    return _outcome(value.get("name") or value.get("toolName"), first(value, _CALL_ID_KEYS), result, failed)


def _tool_message(value: dict[str, Any], content: Any) -> ToolCall:
    call_id = value.get("tool_call_id") or value.get("id")
    return _outcome(value.get("name"), call_id, content, value.get("status") == "error")


def _outcome(name: Any, call_id: Any, content: Any, failed: bool) -> ToolCall:
    result = tool_result(content)
    error = dumps(result or "error") if failed else None
    return ToolCall(name=as_name(name) or "", call_id=as_name(call_id), result=result, error=error)


def _holds_results(content: Any) -> bool:
    if type(content) is not list or not content or type(block := content[0]) is not dict:
        return False
    kind = block.get("type")
    return kind in _RESULT_TYPES if type(kind) is str else any(map(block.get, _RESULT_PARTS))


def _is_text_block(block: Any) -> bool:
    return type(block) is dict and type(block.get("text")) is str and (len(block) == 1 or block.get("type") == "text")
