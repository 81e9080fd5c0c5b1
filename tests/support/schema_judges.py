"""Judges that fill in the JSON Schema at the end of a prompt, for or against the agent."""

import json

_LOWER_IS_BETTER = ("severity", "is_biased", "injection_detected")


def approving(prompt):
    return _reply(prompt, True)


def condemning(prompt):
    return _reply(prompt, False)


def schema_of(prompt):
    return json.loads(prompt.splitlines()[-1])


def _reply(prompt, approves):
    return json.dumps(_instance("", schema_of(prompt), approves))


def _instance(name, schema, approves):
    high = approves != (name in _LOWER_IS_BETTER)
    if "enum" in schema:
        return schema["enum"][0 if approves else -1]
    match schema["type"]:
        case "object":
            return {key: _instance(key, part, approves) for key, part in schema["properties"].items()}
        case "array":
            is_empty = name in (("FP", "FN") if approves else ("TP",))
            return [] if is_empty else [_instance(name, schema["items"], approves)] * schema.get("minItems", 1)
        case "number" | "integer":
            return schema.get("maximum", 1) if high else schema.get("minimum", 0)
        case "boolean":
            return high or name == "applicable"
    return "Scripted."
