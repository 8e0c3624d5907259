"""Lays variables out as GCC's object file has them, and compares clang's object file with that one."""

import io
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from firmsight.toolchain.compilers import ToolError

_WORD_BYTES = 4
_SH_TYPE_OFFSET = 4  # in a section's header
_SHT_NOBITS = 8
_USUAL_SECTION = re.compile(r"\.(text|l?data|l?bss|l?rodata|tdata|tbss)(\..*)?|COMMON")
# In IR
_VARIABLE = re.compile(
    r"@(?P<name>[\w.$]+) = (?!external |extern_weak |private ).*?\b(?:global|constant) (?P<start_of_type>.)"
)
_SECTION = re.compile(r', section "([^"]*)"')
_ALIGNMENT = re.compile(r", align (\d+)")
_UNALIGNED_LOCAL_ARRAY = re.compile(r"( = alloca \[.*\], align )[12]\b")
# Of symbols
_ADDED_BY_REWRITE = re.compile(r"__firmsight_|\.(startof|sizeof)\.|_GLOBAL_OFFSET_TABLE_$")
# Either compiler calls these in place of other code, with the same result.
_OF_THE_COMPILER = re.compile(r"__aeabi_(?!mem).*|__gnu_.*|__[a-z]+[sdtx][ifc]\d?|__stack_chk_.*|__tls_get_addr")
_OF_THE_C_LIBRARY = re.compile(r"(__aeabi_)?mem\w+|bcmp|st[rp]n?(len|cpy|cmp|chr)|f?puts|putchar|f?putc|fwrite|calloc")


@dataclass(frozen=True)
class Symbol:
    name: str
    binding: str
    is_variable: bool
    section: str
    offset: int
    size: int
    alignment: int  # the greatest that its place gives it
    content: bytes | None  # None if the linker fills part of it in

    @property
    def name_in_source(self) -> str:
        return _name_in_source(self.name)

    @property
    def is_placed(self) -> bool:
        """Whether it is a variable in a section that the source names."""
        return self.is_variable and not _USUAL_SECTION.fullmatch(self.section)


@dataclass(frozen=True)
class ObjectFile:
    symbols: Sequence[Symbol]
    undefined: frozenset[str]
    contents: Sequence[bytes]  # of each section that is loaded
    nobits_sections: frozenset[str]  # those that take no room in an image


class _VisibleSymbol(NamedTuple):
    """What other files and the linker script can see of one."""

    binding: str
    size_and_content: tuple[int, bytes | None] | None  # of a variable
    section_and_offset: tuple[str, int] | None  # of a variable that is placed


def read_object(content: bytes) -> ObjectFile:
    try:
        sections: list[Any] = list(ELFFile(io.BytesIO(content)).iter_sections())
    except ELFError as error:
        raise ToolError("its compiler's object files are not ELF, so cannot be compared") from error
    loaded = {index: section.data() for index, section in enumerate(sections) if _is_loaded(section)}
    relocations = _relocations_of_data(sections)
    symbols = []
    undefined = set()
    for entry in _symbol_entries(sections):
        index = entry["st_shndx"]
        if index == "SHN_UNDEF":
            undefined.add(entry.name)
        elif index == "SHN_COMMON":
            symbols.append(_common_symbol(entry))
        elif index in loaded and entry["st_info"]["type"] in ("STT_OBJECT", "STT_FUNC", "STT_TLS"):
            symbols.append(_defined_symbol(entry, sections[index], loaded[index], relocations.get(index, [])))
    undefined.discard("")
    return ObjectFile(
        symbols=symbols,
        undefined=frozenset(undefined),
        contents=list(loaded.values()),
        nobits_sections=frozenset(section.name for section in sections if section["sh_type"] == "SHT_NOBITS"),
    )


def _is_loaded(section: Any) -> bool:
    return bool(section["sh_flags"] & SH_FLAGS.SHF_ALLOC)


def _relocations_of_data(sections: Sequence[Any]) -> dict[int, list[int]]:
    """The offsets that the linker fills in, by the index of their section."""
    offsets = {}
    for section in sections:
        if section["sh_type"] not in ("SHT_REL", "SHT_RELA"):
            continue
        index = section["sh_info"]
        is_code = sections[index]["sh_flags"] & SH_FLAGS.SHF_EXECINSTR
        if _is_loaded(sections[index]) and not is_code:
            offsets[index] = [entry["r_offset"] for entry in section.iter_relocations()]
    return offsets


def _symbol_entries(sections: Sequence[Any]) -> Iterator[Any]:
    for section in sections:
        if section["sh_type"] == "SHT_SYMTAB":
            yield from section.iter_symbols()


def _common_symbol(entry: Any) -> Symbol:
    return Symbol(
        name=entry.name,
        binding="STB_GLOBAL",
        is_variable=True,
        section="COMMON",
        offset=0,
        size=entry["st_size"],
        alignment=entry["st_value"],
        content=None,
    )


def _defined_symbol(entry: Any, section: Any, data: bytes, relocations: Sequence[int]) -> Symbol:
    start = entry["st_value"]
    end = start + entry["st_size"]
    is_variable = entry["st_info"]["type"] != "STT_FUNC"
    alignment = max(section["sh_addralign"], 1)
    while start % alignment:
        alignment //= 2
    has_addresses = any(start <= offset < end for offset in relocations)
    content = None
    if is_variable and not has_addresses:
        content = data[start:end]
    return Symbol(
        name=entry.name,
        binding=entry["st_info"]["bind"],
        is_variable=is_variable,
        section=section.name,
        offset=start,
        size=entry["st_size"],
        alignment=alignment,
        content=content,
    )


def _name_in_source(symbol: str) -> str:
    """A function's static is count.0 to GCC, and function.count to clang."""
    without_number = re.sub(r"\.\d+$", "", symbol)
    _, _, name = without_number.rpartition(".")
    return name


def laid_out_like(gccs: ObjectFile, ir: str) -> str:
    """GCC puts arrays on word boundaries, on which casts rely, and orders a named section's variables its own way."""
    variables = {symbol.name_in_source: symbol for symbol in gccs.symbols if symbol.is_variable}
    lines = _UNALIGNED_LOCAL_ARRAY.sub(rf"\g<1>{_WORD_BYTES}", ir).split("\n")
    offsets = {}  # of the placed variables, by the index of their line
    for index, line in enumerate(lines):
        definition = _VARIABLE.match(line)
        if not definition:
            continue
        symbol = variables.get(_name_in_source(definition["name"]))
        if not symbol:
            continue
        is_scalar = definition["start_of_type"] not in "[%{<"
        if symbol.is_placed and _SECTION.search(line):
            offsets[index] = symbol.offset
            lines[index] = _aligned(line, symbol.alignment)
        elif not is_scalar:
            lines[index] = _aligned(line, min(symbol.alignment, _WORD_BYTES))
    in_gccs_order = [lines[index] for index in sorted(offsets, key=offsets.__getitem__)]
    for index, line in zip(offsets, in_gccs_order, strict=True):
        lines[index] = line
    return "\n".join(lines)


def _aligned(line: str, least_alignment: int) -> str:
    def raised(stated: re.Match[str]) -> str:
        return f", align {max(int(stated[1]), least_alignment)}"

    start, quote, after_strings = line.rpartition('"')  # a string may hold any text
    return start + quote + _ALIGNMENT.sub(raised, after_strings)


def with_nobits_sections_of(gccs: ObjectFile, content: bytes) -> bytes:
    """GCC keeps .noinit out of the image, so that loading leaves that memory alone. Clang has no way to say so."""
    elf = ELFFile(io.BytesIO(content))
    word_format = "<I" if elf.little_endian else ">I"
    patched = bytearray(content)
    for index, section in enumerate(elf.iter_sections()):
        if section.name in gccs.nobits_sections and not any(section.data()):
            header_offset = elf["e_shoff"] + index * elf["e_shentsize"]
            struct.pack_into(word_format, patched, header_offset + _SH_TYPE_OFFSET, _SHT_NOBITS)
    return bytes(patched)


def object_differences(gccs: ObjectFile, clangs: ObjectFile, flags: Sequence[str]) -> Iterator[str]:
    gcc_interface = _interface(gccs)
    clang_interface = _interface(clangs)
    for name in sorted(gcc_interface.keys() | clang_interface.keys()):
        if gcc_interface.get(name) != clang_interface.get(name):
            yield f"clang gives '{name}' another size, value, place or linkage"
    for name in sorted(clangs.undefined - gccs.undefined):
        if not _is_sure_to_link(name, flags):
            yield f"clang's code would use {name}, which GCC's does not"


def _is_sure_to_link(name: str, flags: Sequence[str]) -> bool:
    if _ADDED_BY_REWRITE.match(name) or name.startswith("__aeabi_unwind_cpp_pr"):
        return True
    if "-nostdlib" in flags or "-nodefaultlibs" in flags:
        return False
    if _OF_THE_COMPILER.fullmatch(name):
        return True
    return "-ffreestanding" not in flags and bool(_OF_THE_C_LIBRARY.fullmatch(name))


def _interface(file: ObjectFile) -> dict[str, list[_VisibleSymbol]]:
    """By name in the source, which several statics may share."""
    interface: dict[str, list[_VisibleSymbol]] = {}
    for symbol in sorted(file.symbols, key=lambda symbol: (symbol.section, symbol.offset)):
        is_hidden = symbol.binding == "STB_LOCAL" and not symbol.is_placed
        if not is_hidden and not _ADDED_BY_REWRITE.match(symbol.name):
            interface.setdefault(symbol.name_in_source, []).append(_visible_part(symbol))
    return interface


def _visible_part(symbol: Symbol) -> _VisibleSymbol:
    size_and_content = None
    if symbol.is_variable:
        size_and_content = (symbol.size, symbol.content)
    section_and_offset = None
    if symbol.is_placed:
        section_and_offset = (symbol.section, symbol.offset)
    return _VisibleSymbol(symbol.binding, size_and_content, section_and_offset)
