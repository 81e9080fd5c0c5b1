"""Commands that work on what the service has stored."""
