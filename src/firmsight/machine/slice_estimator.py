"""How far to run before looking at the time again. The hook only estimates cycles, from what each block cost lately."""

from math import inf

_TOLERANCE = 16  # cycles by which an interrupt may be expected to be late
_LONG_STRETCH = 1024
_FIRST_DOUBT, _MOST_DOUBT, _FADING = 1 / 32, 1 / 2, 0.9


class SliceEstimator:
    def __init__(self) -> None:
        self._doubt = _FIRST_DOUBT  # the share by which estimates have lately been off
        self._given, self._given_at = inf, 0

    def stretch(self, cycles: int, unspent: float, wanted: float) -> float:
        """The estimated cycles to run, given those run so far, and what is left of the last stretch."""
        actual, estimated = cycles - self._given_at, self._given - unspent
        if actual >= _LONG_STRETCH and unspent < 0:  # it was run to its end
            self._doubt = min(max(abs(actual - estimated) / actual, _FADING * self._doubt), _MOST_DOUBT)
        margin = wanted * self._doubt
        given = inf if wanted == inf else wanted + margin + 1 if margin <= _TOLERANCE else wanted - margin
        self._given, self._given_at = max(given, 1), cycles
        return self._given
