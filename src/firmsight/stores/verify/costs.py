"""What a write and a cycle cost, in reads of one memory. docs/writes.md gives each figure's source."""

import math
from dataclasses import dataclass

from firmsight.errors import FirmsightError
from firmsight.option_names import option

WRITE_COSTS = {"fram": 1.0, "mram": 3.75, "rram": 13.0, "stt-mram": 18.0, "pcm": 21.0}
DEFAULT_MEMORY = "rram"

_ALIASES = {"feram": "fram", "reram": "rram", "stt-ram": "stt-mram", "pram": "pcm"}
# For a word, from the sources of the write costs. That for FRAM gives none.
_READ_PICOJOULES = {"mram": 6468.0, "rram": 4.03, "stt-mram": 3.79, "pcm": 81.2}
_CYCLE_PICOJOULES = 64.0
_CYCLE_SOURCE = "ST's STM32U575 draws 19.5 uA/MHz at 3.3 V"


@dataclass(frozen=True)
class CycleCost:
    reads: float
    source: str


def write_cost_of(memory: str | None, write_cost: float | None) -> float:
    if memory is not None and write_cost is not None:
        both = f"{option('--memory')} and {option('--write-cost')}"
        raise FirmsightError(f"{both} both set the cost of a write. Give one of them.")
    if write_cost is not None:
        if not 0 < write_cost < math.inf:
            raise FirmsightError(f"the cost of a write must be a number of reads above 0, not {write_cost:g}.")
        return write_cost
    return WRITE_COSTS[_known_name(memory)]


def cycle_cost_of(memory: str | None, cycle_cost: float | None) -> CycleCost:
    if cycle_cost is not None:
        if not 0 <= cycle_cost < math.inf:
            raise FirmsightError(f"the cost of a cycle must be a number of reads, 0 or more, not {cycle_cost:g}.")
        return CycleCost(cycle_cost, "as given")
    name = _known_name(memory)
    if name not in _READ_PICOJOULES:
        name = DEFAULT_MEMORY
    read = _READ_PICOJOULES[name]
    source = f"{_CYCLE_PICOJOULES:g} pJ ({_CYCLE_SOURCE}), against {read:,g} pJ for a read of {name}"
    to_three_digits = float(f"{_CYCLE_PICOJOULES / read:.3g}")
    return CycleCost(to_three_digits, source)


def _known_name(memory: str | None) -> str:
    name = (memory or DEFAULT_MEMORY).strip().lower().replace("_", "-")
    name = _ALIASES.get(name, name)
    if name not in WRITE_COSTS:
        raise FirmsightError(
            f"there is no memory '{memory}'. Choose from {', '.join(WRITE_COSTS)}, or use {option('--write-cost')}."
        )
    return name
