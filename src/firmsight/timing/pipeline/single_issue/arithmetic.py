"""The cycles of divides and of the M3's long multiplies, which stop early on small operands. The rules are CMEmu's."""

from firmsight.native import Record, helper
from firmsight.timing.pipeline.operands import bit_length, magnitude
from firmsight.timing.pipeline.single_issue.vocabulary import Events

TYPICAL_OPERANDS = (0x1234_5678, 0x12_3456)  # for where there is no run to take them from
_LOW, _HIGH = 1, 2
_BOTH = _LOW | _HIGH


@helper
def cycles_for_operands(op: Record, first: int, second: int) -> int:
    if op.events == Events.DIVIDE:
        return _divide_cycles(first, second, op.is_signed)
    is_negative = op.is_signed and (first | second) >> 31 != 0
    halves = _halves(magnitude(first, op.is_signed)), _halves(magnitude(second, op.is_signed))
    if op.events == Events.LONG_MULTIPLY:
        return min(_multiply_cycles(*halves) + is_negative, 5)
    return min(_accumulate_cycles(*halves) + is_negative, 7)


@helper
def fact_of_operand(word: int) -> int:
    """Two operands with the same fact take the same time."""
    size = magnitude(word, True)
    return bit_length(word, False) << 10 | bit_length(word, True) << 4 | _halves(word) << 1 | (size & size - 1 == 0)


@helper
def _divide_cycles(dividend: int, divisor: int, is_signed: bool) -> int:
    if dividend == 0 or divisor == 0:
        return 2
    size = magnitude(divisor, is_signed)
    is_negative_power = size != divisor and size & size - 1 == 0
    bits = bit_length(dividend, is_signed) - bit_length(divisor, is_signed) + is_negative_power
    return 3 if bits < 0 else 5 + bits // 4


@helper
def _halves(word: int) -> int:
    """Which of its halves are not zero."""
    return (word & 0xFFFF != 0) * _LOW | (word >> 16 != 0) * _HIGH


@helper
def _multiply_cycles(first: int, second: int) -> int:
    if first == 0 or second == 0:
        return 3
    if first == second:
        return 5 if first == _BOTH else 3
    return 4


@helper
def _accumulate_cycles(first: int, second: int) -> int:
    if first == 0 or second == 0 or first | second == _LOW:
        return 3
    if first & second == _BOTH:
        return 7
    return 6 if first & second == _HIGH and first != second else 5
