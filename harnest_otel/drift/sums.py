"""Weighted sums of losses. A loss runs from 0 to 1: a failure is 1, and a score counts by what it falls short."""

from math import sqrt

from msgspec import Struct


class LossSums(Struct, array_like=True):
    """Each field is the sum of the product that it spells, where w is a weight and x a loss."""

    count: float = 0.0
    w: float = 0.0
    ww: float = 0.0
    wx: float = 0.0
    wxx: float = 0.0

    def add(self, loss: float, weight: float) -> None:
        self.count += 1
        self.w += weight
        self.ww += weight * weight
        self.wx += weight * loss
        self.wxx += weight * loss * loss

    def merge(self, other: "LossSums", kept: float = 1.0) -> None:
        """Adds `other` to the share `kept` of these."""
        self.count = self.count * kept + other.count
        self.w = self.w * kept + other.w
        self.ww = self.ww * kept * kept + other.ww
        self.wx = self.wx * kept + other.wx
        self.wxx = self.wxx * kept + other.wxx

    @property
    def mean(self) -> float:
        return min(1.0, self.wx / self.w) if self.w else 0.0

    @property
    def size(self) -> float:
        """The number of equal weights that would be as precise (Kish)."""
        return self.w * self.w / self.ww if self.ww else 0.0

    @property
    def dispersion(self) -> float:
        """The variance as a share of that of verdicts with the same mean. A score is never trusted past a quarter."""
        widest = self.mean * (1 - self.mean)
        return min(1.0, max(0.25, (self.wxx / self.w - self.mean**2) / widest)) if widest > 1e-12 else 1.0


def wilson(mean: float, size: float, z: float) -> float:
    """The upper bound of a rate, or with a negative `z` the lower."""
    return (mean * size + z * z / 2 + z * sqrt(size * mean * (1 - mean) + z * z / 4)) / (size + z * z)
