"""What object files bring to a link: their sections, and the symbols that each defines."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Symbol, SymbolTableSection

from firmsight.files import require_file
from firmsight.firmware.elf import ELF_MAGIC
from firmsight.toolchain.compilers import run, zig

_MANGLED_PREFIXES = ("_Z", "_R")  # of C++ and of Rust
_COMMON = "SHN_COMMON"


@dataclass(frozen=True)
class InputSection:
    name: str
    size: int
    is_code: bool
    is_writable: bool
    global_symbols: frozenset[str]
    local_symbols: frozenset[str]

    @property
    def symbols(self) -> frozenset[str]:
        return self.global_symbols | self.local_symbols

    def symbols_called(self, names: frozenset[str]) -> frozenset[str]:
        """An object file may come from C++ or Rust, whose symbols hold each word of a name after its length."""
        words: set[str] = set()
        for name in names:
            without_parameters = name.partition("(")[0]
            words.update(f"{len(word)}{word}" for word in re.findall(r"\w+", without_parameters))
        found = set(names & self.symbols)
        for symbol in self.symbols:
            if symbol.startswith(_MANGLED_PREFIXES) and any(word in symbol for word in words):
                found.add(symbol)
        return frozenset(found)


@dataclass(frozen=True)
class ObjectFile:
    source: Path  # as the user gave it
    path: Path  # of the object file or the archive
    sections: Sequence[InputSection]


def is_archive(path: Path) -> bool:
    return path.suffix == ".a"


def is_elf(path: Path) -> bool:
    require_file(path)
    with path.open("rb") as file:
        return file.read(len(ELF_MAGIC)) == ELF_MAGIC


def read_object(source: Path, path: Path, scratch: Path) -> ObjectFile:
    """An archive has the sections of all its members. Bitcode shows none."""
    merged = path
    if is_archive(path):
        merged = scratch / "members.o"
        merging = ["-r", "-z", "muldefs", "-m", "armelf"]  # an empty archive does not say what it is for
        run([zig(), "ld.lld", *merging, "--whole-archive", path, "-o", merged], f"reading {path}")
    if not is_elf(merged):
        return ObjectFile(source, path, [])
    return ObjectFile(source, path, input_sections(merged))


def input_sections(path: Path) -> list[InputSection]:
    """Those that take room in memory. Common symbols come as a section COMMON, as in a linker script."""
    global_symbols: dict[int | str, set[str]] = defaultdict(set)  # by the section's index
    local_symbols: dict[int | str, set[str]] = defaultdict(set)
    common_bytes = 0
    sections = []
    with path.open("rb") as file:
        elf = ELFFile(file)
        for symbol in _symbols(elf):
            if symbol["st_info"]["bind"] == "STB_LOCAL":
                local_symbols[symbol["st_shndx"]].add(symbol.name)
            else:
                global_symbols[symbol["st_shndx"]].add(symbol.name)
            if symbol["st_shndx"] == _COMMON:
                common_bytes += symbol["st_size"]
        for index, header in enumerate(elf.iter_sections()):
            flags = header["sh_flags"]
            if flags & SH_FLAGS.SHF_ALLOC and header["sh_type"] in ("SHT_PROGBITS", "SHT_NOBITS"):
                section = InputSection(
                    name=header.name,
                    size=header["sh_size"],
                    is_code=bool(flags & SH_FLAGS.SHF_EXECINSTR),
                    is_writable=bool(flags & SH_FLAGS.SHF_WRITE),
                    global_symbols=frozenset(global_symbols[index]),
                    local_symbols=frozenset(local_symbols[index]),
                )
                sections.append(section)
    common = InputSection(
        name="COMMON",
        size=common_bytes,
        is_code=False,
        is_writable=True,
        global_symbols=frozenset(global_symbols[_COMMON]),
        local_symbols=frozenset(),
    )
    sections.append(common)
    return [section for section in sections if section.size]


def _symbols(elf: ELFFile) -> Iterator[Symbol]:
    for table in elf.iter_sections("SHT_SYMTAB"):
        assert isinstance(table, SymbolTableSection)
        yield from table.iter_symbols()
