"""Resolves the config into the criteria and limits that apply to each invocation."""
