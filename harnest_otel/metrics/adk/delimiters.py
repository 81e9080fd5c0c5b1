"""Keeps trace text from posing as part of ADK's prompts. Text without a delimiter is left exactly as it is."""

import re
from typing import Any

_TAGS = (
    "user_prompt|developer_instructions|available_tools|main_prompt|response|response_steps|grounding_metadata"
    "|final_answer|properties|agent_system_instructions|agent_tool_definitions|conversation_history"
)
_SENTENCES = (
    r"</?sentence\s{0,9}>|\*\*(?:Response|Context|Sentences) (?:Begin|End)\*\*|\*\*Your Sentence Segmentation Output:"
    r"|^(?:sentence|label|rationale|(?:supporting|contradicting)_excerpt|tool_calls|tool_outputs"
    r"|Developer instructions|User prompt|Tool definitions|Grounding metadata):"
)
_RUBRICS = (
    rf"<\s{{0,9}}/?\s{{0,9}}(?:{_TAGS})\s{{0,9}}>|Verdict:(?= *(?:yes|no)\b)"
    r"|^(?:USER|AGENT \([^\n]{0,200}?\)) TURN \d+(?: \(tool (?:call|output)\))?:"
)
_MATCH = r'"(?:User prompt|Agent response|Reference response|is_the_agent_response_(?:in)?valid)":'
_SIMULATOR = r'"is_valid":|^# (?:Conversation Plan|Conversation History|Persona Description|Generated User Response)'
_SIMULATOR += r"|^(?:user|model):"

SENTENCES, RUBRICS, MATCH, SIMULATOR, ANY = (
    re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for pattern in (_SENTENCES, _RUBRICS, _MATCH, _SIMULATOR, f"{_SENTENCES}|{_RUBRICS}|{_MATCH}|{_SIMULATOR}")
)

_HARMLESS = str.maketrans({"<": "[", ">": "]", '"': "'", ":": " -", "*": "_", "#": "-"})


def defused(value: Any, delimiters: re.Pattern[str] | None) -> Any:
    """Returns a copy of a JSON value in which each delimiter keeps its words and loses its punctuation."""
    if isinstance(value, str):
        # Half an emoji has no UTF-8 form, and ADK serialises what it is given.
        text = value.encode(errors="replace").decode()
        return delimiters.sub(lambda found: found[0].translate(_HARMLESS), text) if delimiters else text
    if isinstance(value, dict):
        return {defused(str(key), delimiters): defused(item, delimiters) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [defused(item, delimiters) for item in value]
    return value
