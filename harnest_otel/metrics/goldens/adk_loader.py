"""ADK's own reading of an eval set. It is imported only when needed, since that takes seconds."""

from typing import Any

from google.adk.evaluation.eval_set import EvalSet
from google.adk.evaluation.local_eval_sets_manager import convert_eval_set_to_pydantic_schema


def read_with_adk(document: Any, name: str) -> dict[str, Any]:
    """Returns the set in ADK's present format. Raises ValueError for one that ADK refuses."""
    if not isinstance(document, list):
        return EvalSet.model_validate(document).model_dump(exclude_none=True)
    try:
        # As in AgentEvaluator, a bare list of turns is one conversation.
        named = all("data" in item and "query" not in item for item in document)
        cases = document if named else [{"name": name, "data": document}]
        return convert_eval_set_to_pydantic_schema(name, cases).model_dump(exclude_none=True)
    except KeyError as error:
        raise ValueError(f"in ADK's list format, an item lacks the key `{error.args[0]}`") from None
    except (TypeError, AttributeError, ValueError):
        raise ValueError(
            "ADK's list format takes objects with `query` and `reference` as text, `expected_tool_use` as a list "
            "of objects with `tool_name` and `tool_input`, and `expected_intermediate_agent_responses` as a list of "
            "objects with `author` and `text`"
        ) from None
