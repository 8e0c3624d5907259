"""The spelling of IR: cuts a line into its parts, and spells the parts that rewrites add."""

import re
from functools import lru_cache
from typing import NamedTuple

_OPENING_BRACKETS = "[({<"
_OPENING_BRACKET = re.compile(r"[\[({<]")
_BRACKET_OR_SEPARATOR = {separator: re.compile(rf"[\[({{<\])}}>]|{separator}") for separator in (", ", " ")}
_TYPE = re.compile(r"(i\d+|ptr|void|half|b?float|double|x86_\w+|(ppc_)?fp128|label|metadata|token)$|[%\[{<]|target\(")
_QUOTED = re.compile(r'"[^"]*"')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|\\)")
_ESCAPES_OF_PUNCTUATION = {ord(character): f"\\{ord(character):02X}" for character in " ,;:=!()[]{}<>"}


class TypedText(NamedTuple):
    """Either may be empty."""

    type: str
    value: str


def split_outside_brackets(text: str, separator: str = ", ") -> list[str]:
    if not _OPENING_BRACKET.search(text):
        return text.split(separator)
    parts = []
    start = 0
    depth = 0
    for match in _BRACKET_OR_SEPARATOR[separator].finditer(text):
        token = match[0]
        if token == separator:
            if depth == 0:
                parts.append(text[start : match.start()])
                start = match.end()
        elif token in _OPENING_BRACKETS:
            depth += 1
        else:
            depth -= 1
    parts.append(text[start:])
    return parts


@lru_cache(maxsize=1 << 14)
def type_and_value(field: str) -> TypedText:
    """Of a field such as "nsw i32 noundef %x", without its flags and attributes."""
    words = split_outside_brackets(field, " ")
    for index, word in enumerate(words):
        if _TYPE.match(word):
            return _typed_text(word, words[index + 1 :])
    return TypedText("", "")


def _typed_text(ir_type: str, following: list[str]) -> TypedText:
    if following and following[0].startswith("addrspace("):
        address_space = following.pop(0)
        ir_type = f"{ir_type} {address_space}"
    if not following:
        return TypedText(ir_type, "")
    is_constant_expression = len(following) > 1 and following[-1].startswith("(")
    if not is_constant_expression:
        return TypedText(ir_type, following[-1])
    start = len(following) - 2  # an opcode, then its operands in brackets
    if "getelementptr" in following:  # which has flags between the two
        start = following.index("getelementptr")
    return TypedText(ir_type, " ".join(following[start:]))


def is_vector_type(ir_type: str) -> bool:
    return ir_type.startswith("<") and not ir_type.startswith("<{")


def is_aggregate_type(ir_type: str) -> bool:
    """A struct, which may be named or packed, or an array."""
    return ir_type.startswith(("%", "{", "<{", "["))


def without_quoted_punctuation(line: str) -> str:
    """The same IR, with punctuation inside quotes spelt as escapes, so that it cannot be taken for syntax."""
    if '"' not in line:
        return line
    return _QUOTED.sub(lambda match: match[0].translate(_ESCAPES_OF_PUNCTUATION), line)


def unquote(text: str) -> str:
    raw = _ESCAPE.sub(_escaped_byte, text.encode())
    return raw.removeprefix(b'"').removesuffix(b'"').decode(errors="replace")


def _escaped_byte(escape: re.Match[bytes]) -> bytes:
    if escape[1] == b"\\":
        return b"\\"
    return bytes([int(escape[1], 16)])


def quoted(data: bytes) -> str:
    escapes = "".join(f"\\{byte:02X}" for byte in data)
    return f'"{escapes}"'


def string_constant(data: bytes) -> str:
    """A type and a value, to initialise a global with."""
    return f"[{len(data)} x i8] c{quoted(data)}"


def unsigned_cast(operand: str, wanted_type: str) -> str:
    """The instruction that gives an unsigned operand, such as "i8 %x", another integer type."""
    present_type, _, _ = operand.partition(" ")
    present_bits = int(present_type.removeprefix("i"))
    wanted_bits = int(wanted_type.removeprefix("i"))
    if present_bits < wanted_bits:
        opcode = "zext"
    elif present_bits > wanted_bits:
        opcode = "trunc"
    else:
        opcode = "bitcast"
    return f"{opcode} {operand} to {wanted_type}"
