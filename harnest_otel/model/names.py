"""Names from traffic, made fit for a label or a database column."""

from hashlib import blake2b

MAX_NAME_LENGTH = 200


def tidy(name: str) -> str:
    """Bounded, and free of the NUL that PostgreSQL refuses. Long names that differ stay different."""
    if len(name) > MAX_NAME_LENGTH:
        name = f"{name[: MAX_NAME_LENGTH - 17]}~{blake2b(name.encode(), digest_size=8).hexdigest()}"
    return name.replace("\0", "\ufffd")
