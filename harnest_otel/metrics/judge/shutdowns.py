"""When providers shut their models down."""

import re
from datetime import UTC, date, datetime

# The dates are those of LiteLLM's model table (1.115), which cites each provider's own page.
_ANNOUNCED = {
    date(2026, 10, 23): "gpt-3.5-turbo gpt-4 gpt-4-turbo gpt-4.1-nano gpt-4o-2024-05-13 o1 o3-mini o4-mini",
    date(2026, 11, 30): "claude-sonnet-4-5",
    date(2026, 12, 1): "gemini-2.5-flash gemini-2.5-pro",
    date(2026, 12, 11): "gpt-5 gpt-5-mini gpt-5-nano o3",
    date(2027, 1, 14): "gpt-4.1 gpt-4.1-mini gpt-4o gpt-4o-mini",
    date(2027, 1, 22): "claude-opus-4-5",
    date(2027, 4, 1): "gpt-5.1 gpt-5.4-nano",
    date(2027, 5, 7): "gemini-3.1-flash-lite",
}
_DATES = {model: day for day, models in _ANNOUNCED.items() for model in models.split()}
_SNAPSHOT = re.compile(r"-(\d{4}-\d\d-\d\d|\d{8})$")


def known_shutdown(model: str) -> date | None:
    bare = model.rpartition("/")[2]
    return _DATES.get(bare) or _DATES.get(_SNAPSHOT.sub("", bare))


def shutdown_warning(model: str, day: date) -> str:
    verb = "is to be" if day > datetime.now(UTC).date() else "was due to be"
    return f"The judge {model} {verb} shut down on {day}. Name another in `judge.model` or `judgeModel`."
