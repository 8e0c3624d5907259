"""A span of cycles or of time, as a user writes it."""

import re
from dataclasses import dataclass
from fractions import Fraction

from firmsight.errors import FirmsightError

_SECONDS = {"s": Fraction(1), "ms": Fraction(1, 10**3), "us": Fraction(1, 10**6), "ns": Fraction(1, 10**9)}
_DURATION = re.compile(
    r"(?P<digits>\d{1,3}(?:,\d{3})+(?!\s*[mun]?s)|\d+(?:_\d+)*|\d*\.\d+)"
    r"(?P<exponent>e[+-]?\d\d?|)\s*"
    r"(?P<unit>cycles?|[mun]?s|)"
)


@dataclass(frozen=True)
class Duration:
    text: str
    amount: Fraction  # exact, so that a run of just 1 ms is within 1ms
    is_time: bool

    def cycles_at(self, clock_mhz: float) -> int:
        if self.is_time:
            return int(self.amount * Fraction(str(clock_mhz)) * 10**6)
        return int(self.amount)


def parse_duration(text: str, noun: str) -> Duration:
    match = _DURATION.fullmatch(re.sub("[µμ]", "u", text.strip().lower()))
    if match:
        amount = Fraction(match["digits"].replace(",", "") + match["exponent"])
        if match["unit"] in _SECONDS:
            return Duration(text, amount * _SECONDS[match["unit"]], is_time=True)
        may_mark_thousands = "." in match["digits"] and not match["exponent"]
        if amount.denominator == 1 and not may_mark_thousands:
            return Duration(text, amount, is_time=False)
    raise FirmsightError(f"cannot read {noun} '{text}'. Give whole cycles (50000) or a time (20us, 1.5ms).")
