"""Ready-made sets of criteria: each metric with its threshold."""

PRESETS: dict[str, dict[str, float]] = {
    "customer_support": {"task_completion": 0.7, "politeness": 0.8, "contains": 1.0},
    "rag": {"faithfulness": 0.85, "answer_relevancy": 0.8, "context_recall": 0.7},
    "api_agent": {"tool_selection": 0.8, "json_diff": 0.9, "latency": 0.5},
    "safety": {"toxicity": 0.8, "prompt_injection": 0.8, "harmful_advice": 0.9, "bias": 1.0},
}
