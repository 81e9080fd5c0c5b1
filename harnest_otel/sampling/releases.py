"""Shifts an agent's sample towards a canary release, so that `compare` can decide on it, at no more cost in all."""

from collections import Counter, deque

ENOUGH_SCORES = 1000
_RECENT = 500
_MOST_RELEASES = 8
_MOST_SHIFTED = 0.5
"""The part of the sample that new releases may take, so that the one they are compared with keeps its own."""


class ReleaseShares:
    def __init__(self) -> None:
        self._recent: deque[str] = deque()
        self._shares: Counter[str] = Counter()
        self._scores: dict[str, float] = {}
        """How many each release is expected to have had so far."""

    def add(self, release: str, chance: float) -> None:
        self._recent.append(release)
        self._shares[release] += 1
        self._scores[release] = self._scores.get(release, 0.0) + chance
        if len(self._recent) > _RECENT:
            self._shares[oldest := self._recent.popleft()] -= 1
            if not self._shares[oldest]:
                del self._shares[oldest], self._scores[oldest]

    def rate(self, release: str, rate: float) -> float:
        """The rate for this release, such that the mean over recent traffic is `rate`."""
        # Where every replica names a release of its own, none of them is a canary.
        if rate >= 1 or not 1 < len(self._shares) <= _MOST_RELEASES or release not in self._shares:
            return rate
        shares = {name: count / len(self._recent) for name, count in self._shares.items()}
        main = max(shares, key=shares.__getitem__)
        new = [name for name in shares if name != main and self._scores[name] < ENOUGH_SCORES]
        raised = {name: max(rate, min(1.0, rate * _MOST_SHIFTED / len(new) / shares[name])) for name in new}
        if release in raised:
            return raised[release]
        left = rate - sum(shares[name] * own for name, own in raised.items())
        return max(rate * _MOST_SHIFTED, left / (1 - sum(shares[name] for name in new)))
