"""The bundled clang, standing in for a user's compiler: its IR is the only kind that is sure to be readable."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from firmsight.errors import FirmsightError
from firmsight.files import replacing
from firmsight.option_names import option
from firmsight.toolchain.compilers import as_argument, ask, bundled_headers, run, run_compiler, zig

ARM = "arm-none-eabi"
HAS_NO_EFFECT = re.compile(r"-flto|-fstack-usage|-save-temps|-Wa,")  # on code made from IR, though a user expects one

_COMPILER_NAME = re.compile(r"(?:(?P<target>.+)-)?(gcc|cc|clang|armclang)(-[\d.]+)?(\.exe)?", re.I)
_BARE_METAL_ARM = re.compile(r"arm-(\w+-)?(none|zephyr)-eabi")
_LEVEL = re.compile(r"-O(\d+|[szg]|fast)")
_SEARCH_LIST = re.compile(r"#include <\.\.\.> search starts here:\n(.*?)^End of search list", re.S | re.M)
_COMPILERS_OWN_HEADERS = re.compile(r"/lib(64)?/(gcc(-cross)?|clang)/[^/]+/([^/]+/)?include(-fixed)?$")
_CHOOSES_HEADERS = re.compile(r"--?specs=|--sysroot=|-m(?!llvm)|-nostdinc|--target=")
_SUITS_THE_PROCESSOR = re.compile(r"-m(?!llvm|eabi)|-fshort-|-f(no-)?pi[ce]|-ffixed-", re.I)
_REFUSED = re.compile(
    r"(?:unknown argument:?|unsupported option|unsupported argument '.*?' to option|does not support"
    r"|optimization flag|unused during compilation:) '(.*?)'"
)
_MAY_BE_REFUSED = re.compile(r"-[fg]|-m(?!llvm)|--.*=")
_CHANGES_NO_IR = re.compile(rf"-W|--?specs=|-pedantic|-f(no-)?diagnostics|-g0$|{HAS_NO_EFFECT.pattern}")
# GCC only warns of these, and old code is full of them.
_LENIENCY = (
    "-w",
    "-Wno-implicit-function-declaration",
    "-Wno-implicit-int",
    "-Wno-int-conversion",
    "-Wno-return-type",
    "-Wno-incompatible-pointer-types",
    "-Wno-incompatible-function-pointer-types",
)


def _integer_macros(name: str, c_type: str, suffix: str) -> tuple[str, ...]:
    """Those behind a pair of stdint.h's types, each of 32 bits."""
    return (
        f"-D__INT{name}_TYPE__={c_type}",
        f"-D__INT{name}_MAX__=0x7fffffff{suffix}",
        f"-D__UINT{name}_TYPE__=unsigned {c_type}",
        f"-D__UINT{name}_MAX__=0xffffffffU{suffix}",
    )


# Where GCC for Arm differs, and valid code or the linker can depend on it: uint32_t is a long, uint_fast8_t an int.
_AS_GCC_FOR_ARM = (
    "-fshort-enums",
    "-mfloat-abi=soft",
    "-meabi",
    "gnu",
    "-D__WINT_TYPE__=unsigned int",
    "-D__INT32_C(c)=c##L",
    "-D__UINT32_C(c)=c##UL",
    *_integer_macros("32", "long", "L"),
    *_integer_macros("_LEAST32", "long", "L"),
    *_integer_macros("_FAST8", "int", ""),
    *_integer_macros("_FAST16", "int", ""),
)


@dataclass(frozen=True)
class Clang:
    target: str
    headers: tuple[str, ...]  # the folders of the C library
    flags: tuple[str, ...]
    folder: Path | None = None  # where it runs
    refused: tuple[str, ...] = ()  # the user's flags that it does not know
    is_for_arm_gcc: bool = False

    @property
    def level(self) -> str:
        return level_in(self.flags) or "-O0"

    @property
    def is_bare_metal(self) -> bool:
        return "-none-" in self.target

    def emit_ir(self, source: Path) -> str:
        output = ["-fno-discard-value-names", "-S", "-emit-llvm", "-o", "-"]
        return run_compiler([*self._command(), *output, "-x", "c", as_argument(source)], source, self.folder)

    def definitions(self) -> str:
        """Of the macros that it starts with."""
        return run([*self._command(), "-dM", "-E", "-x", "c", "-"], "asking clang for its macros", self.folder)

    def generate(self, code: bytes, output: Path, stage: str = "-c", language: str = "ir") -> None:
        """Turn IR, as text or bitcode, into an object file or assembly, and optimise it no further."""
        with tempfile.TemporaryDirectory(prefix="firmsight-") as scratch, replacing(output) as draft:
            source = Path(scratch) / "code"
            source.write_bytes(code)
            files = ["-x", language, str(source), "-o", str(draft.absolute())]
            command = [*self._command(), "-Xclang", "-disable-llvm-passes", stage, *files]
            run(command, f"generating {output.name}", self.folder)
            if self.is_for_arm_gcc:
                draft.write_bytes(_without_stack_note(draft.read_bytes()))

    def assembly_of(self, ir: str) -> str:
        with tempfile.TemporaryDirectory(prefix="firmsight-") as scratch:
            assembly = Path(scratch) / "code.s"
            self.generate(ir.encode(), assembly, "-S")
            return assembly.read_text(encoding="utf-8", errors="replace")

    def unhonoured(self, users_flags: Sequence[str]) -> list[str]:
        """The flags that code made by this clang does not obey."""
        return [*self.refused, *filter(HAS_NO_EFFECT.match, users_flags)]

    def with_flags(self, *flags: str) -> "Clang":
        return replace(self, flags=(*self.flags, *flags))

    def for_library(self) -> "Clang":
        """For our own C, which must suit the same processor and take none of the user's macros."""
        kept = filter(_SUITS_THE_PROCESSOR.match, self.flags)
        return Clang(self.target, self.headers, (*kept, "-O2", "-g0"))

    def with_posix_headers(self) -> "Clang":
        """For Arm code that is only analysed: musl's headers, which come with clang, declare more than newlib's."""
        library = zig().parent / "lib" / "libc" / "include"
        folders = Path(__file__).parent / "musl", library / "arm-linux-musl", library / "generic-musl"
        return replace(self, headers=tuple(map(str, folders)))

    def _command(self) -> list[str]:
        command = [str(zig()), "clang", f"--target={self.target}", "-gline-tables-only", *self.flags]
        command += ["-nostdinc", "-isystem", bundled_headers()]
        for folder in self.headers:
            command += ["-idirafter", folder]
        return [*command, "-Qunused-arguments", *_LENIENCY]


def clang_for(compiler: str, flags: Sequence[str], folder: Path | None = None) -> Clang:
    """A clang that makes of these flags what `compiler` would. That need not be installed, if its name has a target."""
    target = target_of(compiler, flags)
    headers: tuple[str, ...] = ()
    if path := _installed(compiler):
        headers = _library_headers(path, tuple(filter(_CHOOSES_HEADERS.match, flags)), folder)
    relevant = [flag for flag in flags if not _CHANGES_NO_IR.match(flag) or flag.startswith("-Wp,")]
    refused = _refused_flags(target, tuple(filter(_MAY_BE_REFUSED.match, relevant)))
    accepted = tuple(flag for flag in relevant if flag not in refused)
    is_for_arm_gcc = target == ARM and "clang" not in Path(compiler).name
    if is_for_arm_gcc:
        accepted = _AS_GCC_FOR_ARM + accepted
    return Clang(target, headers, accepted, folder=folder, refused=refused, is_for_arm_gcc=is_for_arm_gcc)


def level_in(flags: Sequence[str]) -> str | None:
    """The last optimisation level, which is the one that counts."""
    for flag in reversed(flags):
        if flag == "-O":
            return "-O1"
        if _LEVEL.fullmatch(flag):
            return flag
    return None


def target_of(compiler: str, flags: Sequence[str]) -> str:
    """Its triple, with one spelling for all of bare-metal Arm."""
    triple = _triple_of(compiler, flags)
    if not triple:
        raise FirmsightError(f"there is no compiler '{compiler}'. Install it, or name another with {option('--cc')}.")
    if _BARE_METAL_ARM.fullmatch(triple):
        return ARM
    return triple


def is_c_compiler(name: str) -> bool:
    return bool(_COMPILER_NAME.fullmatch(Path(name).name))


def _triple_of(compiler: str, flags: Sequence[str]) -> str | None:
    for flag in reversed(flags):
        if flag.startswith("--target="):
            return flag.removeprefix("--target=")
    if path := _installed(compiler):
        return ask(path, "-dumpmachine")
    if name := _COMPILER_NAME.fullmatch(Path(compiler).name):
        return name["target"]
    return None


def _without_stack_note(code: bytes) -> bytes:
    """GCC's objects lack this empty section, and GNU ld warns of a mixture. Clang has no flag for it, so rename it."""
    return b".note.firmsight".join(code.rsplit(b".note.GNU-stack", 1))


def _installed(compiler: str) -> str | None:
    """A project may come from a computer that kept its compiler elsewhere."""
    return shutil.which(compiler) or shutil.which(Path(compiler).name)


@cache
def _library_headers(compiler: str, flags: tuple[str, ...], folder: Path | None) -> tuple[str, ...]:
    """Where the compiler looks for headers, apart from its own, which only it can read."""
    listing = _SEARCH_LIST.search(_diagnostics([compiler, *flags, "-E", "-v", "-x", "c", "-"], folder))
    if listing is None:
        return ()
    folders = [Path(line.strip()).resolve() for line in listing[1].splitlines()]
    return tuple(str(each) for each in folders if not _COMPILERS_OWN_HEADERS.search(each.as_posix()))


@cache
def _refused_flags(target: str, flags: tuple[str, ...]) -> tuple[str, ...]:
    """The flags that only another compiler knows. Clang names them in rounds, by kind."""
    if not flags:
        return ()
    dry_run = [str(zig()), "clang", f"--target={target}", *flags, "-###", "-c", "-xc", "-"]
    names = _REFUSED.findall(_diagnostics(dry_run))
    prefixes = tuple(name for name in names if name.endswith("="))
    refused = tuple(flag for flag in flags if flag in names or flag.startswith(prefixes))
    if not refused:
        return ()
    others = tuple(flag for flag in flags if flag not in refused)
    return refused + _refused_flags(target, others)


def _diagnostics(command: Sequence[str], folder: Path | None = None) -> str:
    result = subprocess.run(command, input="", capture_output=True, encoding="utf-8", errors="replace", cwd=folder)
    return result.stderr
