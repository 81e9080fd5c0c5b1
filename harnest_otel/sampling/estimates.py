"""Rates and means of all traffic, from a sample with unequal probabilities."""

from dataclasses import dataclass
from math import sqrt

_Z = 1.959964


@dataclass(slots=True, frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


def estimate(
    *,
    w: float,
    ww: float,
    wx: float,
    wwx: float,
    wxx: float | None = None,
    wwxx: float | None = None,
    bounds: tuple[float, float] | None = (0.0, 1.0),
) -> Estimate | None:
    """The Hajek mean of x, or None for an empty sample.

    Each argument is a sum over the sample of the product that it spells, where w is one over an item's probability.
    For a failure rate, x is 0 or 1 and the squares of x may be left out. `bounds` is the range of x, if it has one.
    """
    if w <= 0 or ww <= 0:
        return None
    mean = wx / w
    variance = max(0.0, (wwx if wwxx is None else wwxx) - 2 * mean * wwx + mean * mean * ww) / (w * w)
    if bounds is None:
        half = _Z * sqrt(variance)
        return Estimate(mean, mean - half, mean + half)
    low, span = bounds[0], bounds[1] - bounds[0]
    share = min(1.0, max(0.0, (mean - low) / span))
    size = kish = w * w / ww
    if (widest := share * (1 - share)) > 1e-12:
        # A sample by risk may happen to hold none of the rare, heavy failures, and then understates its variance.
        # So that is drawn halfway to what the weights alone imply, and one item of the widest spread is assumed.
        if wxx is not None or wwxx is None:
            by_weights = (widest * span**2 if wxx is None else max(0.0, wxx / w - mean * mean)) / kish
            variance = max(variance, sqrt(variance * by_weights))
        size = widest * (kish + 1) / (variance / span**2 * kish + widest / kish)
    middle = (share + _Z**2 / (2 * size)) / (1 + _Z**2 / size)
    half = _Z * sqrt(widest / size + (_Z / (2 * size)) ** 2) / (1 + _Z**2 / size)
    return Estimate(
        low + span * share,
        low + span * min(share, max(0.0, middle - half)),
        low + span * max(share, min(1.0, middle + half)),
    )
