"""Reads an ELF file into a memory image with symbols."""

import io
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.constants import E_FLAGS, SH_FLAGS
from elftools.elf.elffile import ELFFile

from firmsight.errors import FirmsightError
from firmsight.files import read_file
from firmsight.firmware.attributes import core_of, is_other_profile
from firmsight.firmware.symbols import Symbol, Symbols

ELF_MAGIC = b"\x7fELF"
MAX_FILE_BYTES = 256 << 20
MAX_IMAGE_BYTES = 320 << 20

# What pyelftools raises on a damaged file.
_DAMAGE = (ELFError, ConstructError, struct.error, ArithmeticError, AssertionError, LookupError, ValueError)

_RESERVED_ROOM = re.compile(r"[._]*(user_|ARM_LIB_|[mp]|c)?(heap|stack)(_?(heap|stack|dummy))?\d*", re.I)
# Linkers mark these writable, even in flash. The last is from toolchain/image.ld.
_CONSTANT_SECTIONS = (".preinit_array", ".init_array", ".fini_array", ".stubs")


@dataclass(frozen=True)
class Section:
    name: str
    address: int  # where it runs, which for .data is not where it is stored
    size: int
    data: bytes  # empty for .bss
    writable: bool
    executable: bool

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def holds_variables(self) -> bool:
        """Linker scripts also make sections just to keep room for the heap and the stack."""
        return self.writable and not _RESERVED_ROOM.fullmatch(self.name)


@dataclass(frozen=True)
class Firmware:
    name: str
    elf: ELFFile | None  # None for a flash image
    sections: tuple[Section, ...]
    symbols: Symbols
    is_object: bool = False
    core: str | None = None  # that it was built for, if it says
    floats_in_fpu_registers: bool = False
    initial_stack: int | None = None  # from an image's vector table

    def bytes_from(self, address: int) -> memoryview:
        """The file's bytes from `address` to the end of its section; empty if it has none there."""
        for section in self.sections:
            if section.address <= address < section.address + len(section.data):
                return memoryview(section.data)[address - section.address :]
        return memoryview(b"")


def load_elf(path: Path, name: str | None = None) -> Firmware:
    """Read the file. `name` is what messages call it, where the user never saw its path."""
    name = name or str(path)
    content = read_file(path, MAX_FILE_BYTES)
    if not content:
        raise FirmsightError(f"{name} is empty.")
    if not content.startswith(ELF_MAGIC):
        raise FirmsightError(
            f"{name} is not an ELF file. Give a linked ELF, a .bin or .hex image, or .c, .s or .S files to build."
        )
    try:
        return _read(name, ELFFile(io.BytesIO(content)), len(content))
    except (*_DAMAGE, AttributeError, TypeError) as error:
        raise FirmsightError(f"{name} is truncated or damaged. Build or copy it again.") from error


def _read(name: str, elf: ELFFile, file_size: int) -> Firmware:
    if elf["e_machine"] != "EM_ARM" or not elf.little_endian:
        machine = "big-endian Arm" if elf["e_machine"] == "EM_ARM" else elf.get_machine_arch()
        raise FirmsightError(f"{name} is built for {machine}, not Cortex-M. Build it with arm-none-eabi-gcc.")
    if elf["e_shoff"] + elf.num_sections() * elf["e_shentsize"] > file_size:
        raise ELFError("the section table ends past the file")
    attributes = _attributes(elf)
    if is_other_profile(attributes):
        core = attributes.get("TAG_CPU_NAME", "another profile")
        raise FirmsightError(f"{name} is built for Arm {core}, not Cortex-M. Build it with -mcpu=cortex-m7.")
    sections = tuple(_sections(elf))
    if sum(section.size for section in sections) > MAX_IMAGE_BYTES:
        raise FirmsightError(f"{name} needs more than {MAX_IMAGE_BYTES >> 20} MB of memory, which is the limit.")
    debug_strings = elf.get_section_by_name(".debug_str")
    return Firmware(
        name=name,
        elf=elf,
        sections=sections,
        symbols=Symbols(name, _symbols(elf)),
        is_object=elf["e_type"] == "ET_REL",
        core=core_of(attributes, debug_strings.data() if debug_strings else b""),
        floats_in_fpu_registers=bool(elf["e_flags"] & E_FLAGS.EF_ARM_ABI_FLOAT_HARD)
        or attributes.get("TAG_ABI_VFP_ARGS") == 1,
    )


def _attributes(elf: ELFFile) -> dict[str, Any]:
    section: Any = elf.get_section_by_name(".ARM.attributes")
    if section is None:
        return {}
    found: dict[str, Any] = {}
    try:
        for part in next(section.iter_subsections("aeabi")).iter_subsubsections():
            found.update((attribute.tag, attribute.value) for attribute in part.iter_attributes())
            break  # the first part covers the whole file
    except (*_DAMAGE, StopIteration):
        pass  # pyelftools stops at a tag newer than itself; the ones we need come first
    return found


def _sections(elf: ELFFile) -> Iterator[Section]:
    # Sections, not segments: a segment can hold the ELF header, and gives .bss an address in flash.
    for section in elf.iter_sections():
        flags, address, size = section["sh_flags"], section["sh_addr"], section["sh_size"]
        if not flags & SH_FLAGS.SHF_ALLOC or size == 0:
            continue
        is_bss = section["sh_type"] == "SHT_NOBITS"
        if address + size > 1 << 32 or (not is_bss and section["sh_offset"] + size > elf.stream_len):
            raise ELFError("a section ends past the file or the address space")
        writable = bool(flags & SH_FLAGS.SHF_WRITE) and section.name not in _CONSTANT_SECTIONS
        executable = bool(flags & SH_FLAGS.SHF_EXECINSTR)
        yield Section(section.name, address, size, b"" if is_bss else section.data(), writable or is_bss, executable)
    for segment in elf.iter_segments("PT_LOAD"):  # the copy in flash that start-up code reads .data from
        address, size = segment["p_paddr"], segment["p_filesz"]
        if size and address != segment["p_vaddr"] and address + size <= 1 << 32:
            yield Section("the stored copy of .data", address, size, segment.data(), False, False)


def _symbols(elf: ELFFile) -> Iterator[Symbol]:
    """Unpacked here in one pass: pyelftools takes a tenth of a second for each few thousand symbols."""
    no_type, function, file = 0, 2, 4
    headers = [section.header for section in elf.iter_sections()]
    for table in elf.iter_sections("SHT_SYMTAB"):
        names = elf.get_section(table["sh_link"]).data()
        for name_at, value, size, info, _, index in struct.iter_unpack("<IIIBBH", table.data()):
            name = names[name_at : names.index(0, name_at)].decode(errors="replace")
            symbol_type, is_undefined = info & 0xF, index == 0
            if not name or is_undefined or symbol_type == file:
                continue
            header = headers[index] if index < len(headers) else None  # None for an absolute symbol
            section_end = header["sh_addr"] + header["sh_size"] if header else 0
            in_code = bool(header and header["sh_flags"] & SH_FLAGS.SHF_EXECINSTR and value < section_end)
            is_function = symbol_type == function and header is not None
            is_code = is_function or (in_code and symbol_type == no_type)
            address = value & ~1 if is_code else value
            yield Symbol(name, address, size, is_code, is_function, info >> 4 != 0, section_end)
