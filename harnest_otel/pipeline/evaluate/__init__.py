"""How an invocation is scored. Files, live traffic and backfill all go through here."""
