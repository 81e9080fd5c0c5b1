"""Shares as people type them."""


def share_of(typed: str) -> float:
    """Reads 0.05 or 5%. The caller checks the range."""
    typed = typed.strip()
    return float(typed.removesuffix("%")) / (100 if typed.endswith("%") else 1)


def margin_of(typed: str) -> float:
    margin = share_of(typed)
    # A bare 5 may mean 5% or 500%.
    if not 0 < margin < (100 if "%" in typed else 1):
        raise ValueError(f"{typed} is not a share above 0, such as 0.05 or 5%")
    return margin
