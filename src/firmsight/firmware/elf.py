"""Reads an ELF file into a memory image with symbols."""

import io
import re
import struct
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.constants import E_FLAGS, SH_FLAGS
from elftools.elf.elffile import ELFFile

from firmsight.errors import FirmsightError
from firmsight.files import read_file
from firmsight.firmware.attributes import (
    ARMV8_1_M,
    ARMV8_M_BASELINE,
    armv8_1_m_refusal,
    core_of,
    is_other_profile,
    producers_in,
)
from firmsight.firmware.debug_data import MAX_DEBUG_BYTES, DebugData
from firmsight.firmware.elf_tables import overlays_of, sections_of, segments_of, symbols_of
from firmsight.firmware.origins import image_of
from firmsight.firmware.sections import MAX_SECTIONS, Section, bytes_from, joined
from firmsight.firmware.stripped import found_functions
from firmsight.firmware.symbols import Symbols
from firmsight.firmware.vectors import Vectors, find_vectors
from firmsight.option_names import option

ELF_MAGIC = b"\x7fELF"
MAX_FILE_BYTES = 256 << 20
MAX_IMAGE_BYTES = 320 << 20
MAX_HEADERS = 16_384  # of sections or segments
MAX_SYMBOLS = 1_000_000

# What pyelftools raises on a damaged file.
_DAMAGE = (ELFError, ConstructError, struct.error, ArithmeticError, AssertionError, LookupError, ValueError)

_ARM_VECTOR = re.compile(rb"..\x9f\xe5|...\xea", re.DOTALL)  # LDR PC or B, in the 32-bit Arm instruction set


@dataclass(frozen=True)
class Firmware:
    name: str
    elf: ELFFile | None  # None for a flash image
    sections: tuple[Section, ...]
    symbols: Symbols
    is_object: bool = False
    core: str | None = None  # that it was built for, if it says
    floats_in_fpu_registers: bool = False
    vectors: Vectors | None = None  # None if it has no start-up code of its own
    names_core: bool = False  # perhaps one that is not modelled
    roms: tuple[Section, ...] = ()  # that the user adds
    unmodelled_core: str | None = None  # that it was built for, though a board that the user names may run it
    producers: tuple[str, ...] = ()  # each compiler that the debug data names, with the flags that it records
    debug: DebugData | None = None  # None for a flash image
    image: int = 0  # as in origins.py; its overlays have the next numbers
    others: list["Firmware"] = field(default_factory=list)  # further programs: those loaded, then those a run finds
    is_found: bool = False  # by a run, in memory

    @property
    def files(self) -> list["Firmware"]:
        return [self, *self.others]

    @property
    def has_symbols(self) -> bool:
        return self.elf is not None and not self.symbols.is_stripped

    @cached_property
    def overlays(self) -> list[Section]:
        return [each for each in self.sections if each.image != self.image]

    def file_of(self, origin: int) -> "Firmware":
        return next((each for each in reversed(self.others) if each.image <= image_of(origin)), self)

    def section_of(self, origin: int) -> Section | None:
        return next((each for each in self.file_of(origin).sections if 0 <= origin - each.origin < each.size), None)

    def bytes_from(self, origin: int) -> memoryview:
        return bytes_from(self.file_of(origin).sections, origin)

    def for_a_run(self) -> "Firmware":
        """A copy to add to."""
        return replace(self, symbols=self.symbols.copy(), others=list(self.others))

    def add(self, program: "Firmware") -> "Firmware":
        """Take in a further program. Return it with the images that it now has."""
        last = self.files[-1]
        image = max((each.image for each in last.overlays), default=last.image) + 1
        file_name = Path(program.name).name
        reset = program.vectors.reset if program.vectors else None
        symbols = [
            replace(
                each,
                image=image + each.image,
                starts_program=each.starts_program or each.origin == reset,
                scope=file_name if program.elf and self.symbols.has(each.name) else "",
            )
            for each in program.symbols.all
        ]
        added = replace(
            program,
            image=image,
            sections=tuple(replace(each, image=image + each.image) for each in program.sections),
            symbols=Symbols(program.name, symbols, program.symbols.is_stripped),
        )
        self.others.append(added)
        self.symbols.add(file_name, added.symbols)
        return added

    def require_modelled_core(self) -> None:
        """Call it before a board is chosen for the user."""
        if self.unmodelled_core:
            raise FirmsightError(
                f"{self.name} is built for the {self.unmodelled_core}, which firmsight does not model. "
                f"To time it as another core would run it, name one: {option('--board', 'cortex-m33')}."
            )


def load_elf(path: Path, name: str | None = None) -> Firmware:
    """Read the file. A `name` for messages marks one that firmsight built, which has no start-up code."""
    is_ours = name is not None
    name = name or str(path)
    content = read_file(path, MAX_FILE_BYTES)
    if not content:
        raise FirmsightError(f"{name} is empty. Build or copy it again.")
    if not content.startswith(ELF_MAGIC):
        raise FirmsightError(
            f"{name} is not an ELF file. Give a linked ELF, a .bin or .hex image, or .c, .s or .S files to build."
        )
    try:
        firmware = _read(name, ELFFile(io.BytesIO(content)), len(content), path)
    except (*_DAMAGE, AttributeError, TypeError) as error:
        raise FirmsightError(f"{name} is truncated or damaged. Build or copy it again.") from error
    return replace(firmware, vectors=None) if is_ours else firmware


def _read(name: str, elf: ELFFile, file_size: int, path: Path) -> Firmware:
    if elf["e_machine"] != "EM_ARM" or not elf.little_endian:
        machine = "big-endian Arm" if elf["e_machine"] == "EM_ARM" else elf.get_machine_arch()
        raise FirmsightError(f"{name} is built for {machine}, not Cortex-M. Build it with arm-none-eabi-gcc.")
    if elf["e_shoff"] + elf.num_sections() * elf["e_shentsize"] > file_size:
        raise ELFError("the section table ends past the file")
    if max(elf.num_sections(), elf.num_segments()) > MAX_HEADERS:
        raise FirmsightError(f"{name} has over {MAX_HEADERS:,} sections or segments, which is the limit.")
    attributes = _attributes(elf)
    if is_other_profile(attributes):
        core = attributes.get("TAG_CPU_NAME", "another profile")
        raise FirmsightError(f"{name} is built for Arm {core}, not Cortex-M. Build it with -mcpu=cortex-m7.")
    if attributes.get("TAG_CPU_ARCH") == ARMV8_1_M:
        raise armv8_1_m_refusal(f"{name} is built for")
    _check_sizes(name, elf)
    is_object = elf["e_type"] == "ET_REL"
    headers = [section.header for section in elf.iter_sections()]
    overlays = {} if is_object else overlays_of(headers)  # an object's sections all start at 0
    sections = tuple(sections_of(elf, overlays) if elf.num_sections() else segments_of(elf))
    if len(sections) > MAX_SECTIONS and not is_object and len(sections := joined(sections)) > MAX_SECTIONS:
        raise FirmsightError(f"{name} comes in over {MAX_SECTIONS} pieces, which is the limit.")
    symbols = Symbols(name, symbols_of(elf, headers, overlays))
    vectors = None if is_object else find_vectors(sections, symbols, elf["e_entry"])
    if not (vectors and vectors.address is not None) and any(map(_has_arm_vectors, sections)):
        raise FirmsightError(
            f"{name} is built for a classic Arm core such as the ARM7TDMI, not Cortex-M: its vectors are Arm "
            "instructions, and a Cortex-M runs only Thumb."
        )
    if not symbols.functions and not is_object:
        symbols = Symbols(name, found_functions(sections, vectors), is_stripped=True)
    debug = DebugData(elf, path)
    debug_strings = debug.strings
    is_hard_float = bool(elf["e_flags"] & E_FLAGS.EF_ARM_ABI_FLOAT_HARD)
    return Firmware(
        name=name,
        elf=elf,
        sections=sections,
        symbols=symbols,
        is_object=is_object,
        core=core_of(attributes, debug_strings),
        floats_in_fpu_registers=is_hard_float or attributes.get("TAG_ABI_VFP_ARGS") == 1,
        vectors=vectors,
        names_core="TAG_CPU_ARCH" in attributes,
        unmodelled_core="Cortex-M23" if attributes.get("TAG_CPU_ARCH") == ARMV8_M_BASELINE else None,
        producers=producers_in(debug_strings),
        debug=debug,
    )


def _check_sizes(name: str, elf: ELFFile) -> None:
    """Before anything is unpacked: headers may claim the same bytes many times, or a huge size once inflated."""
    sections = list(elf.iter_sections())
    loaded = [each.data_size for each in sections if each["sh_flags"] & SH_FLAGS.SHF_ALLOC and each.data_size]
    loaded = loaded or [each["p_memsz"] for each in elf.iter_segments("PT_LOAD")]
    described = [each.data_size for each in sections if not each["sh_flags"] & SH_FLAGS.SHF_ALLOC]
    symbol_count = sum(each.data_size // 16 for each in sections if each["sh_type"] == "SHT_SYMTAB")
    if sum(loaded) > MAX_IMAGE_BYTES:
        raise FirmsightError(f"{name} needs more than {MAX_IMAGE_BYTES >> 20} MB of memory, which is the limit.")
    if sum(described) > MAX_DEBUG_BYTES:
        raise FirmsightError(f"{name} has over {MAX_DEBUG_BYTES >> 20} MB of debug data, which is the limit.")
    if symbol_count > MAX_SYMBOLS:
        raise FirmsightError(f"{name} has over {MAX_SYMBOLS:,} symbols, which is the limit.")


def _has_arm_vectors(section: Section) -> bool:
    words = [section.data[at : at + 4] for at in range(0, 16, 4)]
    return all(map(_ARM_VECTOR.fullmatch, words))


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
