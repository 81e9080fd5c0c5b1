"""The evaluate role, whose child processes assemble and score invocations."""
