"""What is left to LLVM itself: checking IR, promoting locals, and linking. This module is slow to import."""

import re
from collections.abc import Iterable

import llvmlite.binding as llvm

from firmsight.errors import FirmsightError

_BITCODE_MAGIC = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_PRODUCER = re.compile(rb"(?:clang|LLVM) ?(?:version )?(\d+(?:\.\d+)+)")
_ATTRIBUTE_GROUP = re.compile(r"^attributes #.*", re.M)


def read_ir(content: bytes, name: str) -> str:
    """Text or bitcode of this or an older LLVM, as this one prints it; if unoptimised, with locals promoted."""
    try:
        text = _verified_text(content)
        is_unoptimised = " optnone " in text or "isOptimized: false" in text
        if is_unoptimised:
            return promote_locals(text)
        return text
    except RuntimeError as error:
        raise FirmsightError(_why_unreadable(content, name, str(error))) from error


def promote_locals(text: str) -> str:
    """Keep in registers each local whose address does not escape, which -O0 leaves in memory."""
    text = _ATTRIBUTE_GROUP.sub(lambda line: line[0].replace(" optnone ", " "), text)
    module = llvm.parse_assembly(text, llvm.create_context())  # in a shared context, struct types would be renamed
    llvm.initialize_all_targets()
    target = llvm.Target.from_triple(module.triple or llvm.get_default_triple())
    machine = target.create_target_machine()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    tuning = llvm.create_pipeline_tuning_options(speed_level=0)
    passes.run(module, llvm.create_pass_builder(machine, tuning))
    return str(module)


def link_privately(text: str, library: str, names: Iterable[str]) -> bytes:
    """Bitcode of the two as one module, in which the symbols that they share are visible to no other."""
    context = llvm.create_context()
    module = llvm.parse_assembly(text, context)
    module.link_in(llvm.parse_assembly(library, context))
    private = set(names)
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name in private:
            symbol.linkage = llvm.Linkage.internal
    return bytes(module.as_bitcode())


def _verified_text(content: bytes) -> str:
    context = llvm.create_context()
    if content.startswith(_BITCODE_MAGIC):
        module = llvm.parse_bitcode(content, context)
    else:
        module = llvm.parse_assembly(content.decode("utf-8-sig", errors="replace"), context)
    module.verify()
    return str(module)


def _why_unreadable(content: bytes, name: str, complaint: str) -> str:
    producer = _PRODUCER.search(content) or _PRODUCER.search(complaint.encode())
    origin = "It names no LLVM version, so may be no IR"
    if producer:
        origin = f"It was written by LLVM {producer[1].decode()}"
    our_version = ".".join(map(str, llvm.llvm_version_info))
    return (
        f"cannot read {name} ({_first_cause(complaint)}). {origin}, and firmsight reads IR up to LLVM {our_version}. "
        "Give the C source instead."
    )


def _first_cause(complaint: str) -> str:
    for line in complaint.splitlines():
        if line.strip() and "parsing error" not in line:
            return re.sub(r"^<string>:(\d+):\d+: (error: )?", r"line \1: ", line)
    return "it is damaged"
