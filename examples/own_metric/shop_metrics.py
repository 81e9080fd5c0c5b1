import re

from harnest_otel import Case, Reason, Score, Skip, metric


@metric(needs=["response", "context"], category="hallucination", threshold=1.0)
def real_order_ids(case: Case, prefix: str = "ORD-") -> Score | Skip:
    """The share of order ids in the answer that a tool returned."""
    pattern = re.compile(re.escape(prefix) + r"\d+")
    said = set(pattern.findall(case.invocation.final_response or ""))
    if not said:
        return Skip(Reason.NOT_APPLICABLE, "The answer names no order.")
    returned = {order for call in case.invocation.tool_calls for order in pattern.findall(str(call.result))}
    invented = sorted(said - returned)
    return Score(1 - len(invented) / len(said), f"Invented: {', '.join(invented) or 'none'}.")
