"""How an attempt at a paid service can end."""

from enum import StrEnum


class CallStatus(StrEnum):
    """The list is closed because it is a Prometheus label."""

    OK = "ok"
    FILTERED = "filtered"
    REJECTED = "rejected"
    MODEL_NOT_FOUND = "model_not_found"
    QUOTA_SPENT = "quota_spent"
    TIMEOUT = "timeout"
    ERROR = "error"

    @property
    def may_be_billed(self) -> bool:
        """A service bills nothing for a request that it turned away before the model read it."""
        return self not in (CallStatus.REJECTED, CallStatus.MODEL_NOT_FOUND, CallStatus.QUOTA_SPENT)
