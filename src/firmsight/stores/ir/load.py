"""Gets the IR of a user's file, in the one form that is analysed, instrumented and measured."""

from pathlib import Path

from firmsight.files import read_file
from firmsight.toolchain.clang import Clang

IR_SUFFIXES = (".ll", ".bc")
_MAX_IR_BYTES = 256 << 20


def ir_of_source(source: Path, clang: Clang) -> str:
    """As it stands after the user's -O level; at -O0, with locals promoted to registers."""
    ir = clang.emit_ir(source)
    if clang.level != "-O0":
        return ir
    from firmsight.stores.ir.llvm import promote_locals  # slow to import

    return promote_locals(ir)


def ir_of_file(path: Path) -> str:
    from firmsight.stores.ir.llvm import read_ir  # slow to import

    return read_ir(read_file(path, _MAX_IR_BYTES), str(path))
