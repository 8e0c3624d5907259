"""Spells the parts of IR that rewrites add."""

from firmsight.stores.ir.model import Value


def operand(value: Value) -> str:
    return f"{value.type} {value.name}"


def resized(number: str, wanted: str) -> str:
    """The cast that gives an unsigned operand, such as "i8 %x", another integer type."""
    have, want = int(number.partition(" ")[0][1:]), int(wanted[1:])
    cast = "bitcast" if have == want else "zext" if have < want else "trunc"
    return f"{cast} {number} to {wanted}"
