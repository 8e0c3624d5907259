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

_COMPILER_NAME = re.compile(r"(?:(.+)-)?(gcc|cc|clang|armclang)(-[\d.]+)?(\.exe)?", re.I)
_LEVEL = re.compile(r"-O(\d+|[szg]|fast)")
_SEARCH_LIST = re.compile(r"#include <\.\.\.> search starts here:\n(.*?)^End of search list", re.S | re.M)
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
    *("-w", "-Wno-implicit-function-declaration", "-Wno-implicit-int", "-Wno-int-conversion", "-Wno-return-type"),
    *("-Wno-incompatible-pointer-types", "-Wno-incompatible-function-pointer-types"),
)
# Where GCC for Arm differs, and valid code or the linker can depend on it: uint32_t is a long, uint_fast8_t an int.
_INTEGERS_OF_GCC = {"32": ("long", "L"), "_LEAST32": ("long", "L"), "_FAST8": ("int", ""), "_FAST16": ("int", "")}
_AS_GCC_FOR_ARM = (
    *("-fshort-enums", "-mfloat-abi=soft", "-meabi", "gnu", "-D__WINT_TYPE__=unsigned int"),
    *("-D__INT32_C(c)=c##L", "-D__UINT32_C(c)=c##UL"),
    *(
        flag
        for name, (kind, suffix) in _INTEGERS_OF_GCC.items()
        for flag in (
            f"-D__INT{name}_TYPE__={kind}",
            f"-D__INT{name}_MAX__=0x7fffffff{suffix}",
            f"-D__UINT{name}_TYPE__=unsigned {kind}",
            f"-D__UINT{name}_MAX__=0xffffffffU{suffix}",
        )
    ),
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
            (source := Path(scratch) / "code").write_bytes(code)
            files = ["-x", language, str(source), "-o", str(draft.absolute())]
            command = [*self._command(), "-Xclang", "-disable-llvm-passes", stage, *files]
            run(command, f"generating {output.name}", self.folder)
            if self.is_for_arm_gcc:
                draft.write_bytes(_without_stack_note(draft.read_bytes()))

    def assembly_of(self, ir: str) -> str:
        with tempfile.TemporaryDirectory(prefix="firmsight-") as scratch:
            self.generate(ir.encode(), assembly := Path(scratch) / "code.s", "-S")
            return assembly.read_text(encoding="utf-8", errors="replace")

    def unhonoured(self, users_flags: Sequence[str]) -> list[str]:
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
        own_headers = ["-nostdinc", "-isystem", bundled_headers()]
        library_headers = [word for folder in self.headers for word in ("-idirafter", folder)]
        driver = [str(zig()), "clang", f"--target={self.target}", "-gline-tables-only"]
        return [*driver, *self.flags, *own_headers, *library_headers, "-Qunused-arguments", *_LENIENCY]


def clang_for(compiler: str, flags: Sequence[str], folder: Path | None = None) -> Clang:
    """A clang that makes of these flags what `compiler` would. That need not be installed, if its name has a target."""
    target, path = target_of(compiler, flags), _installed(compiler)
    headers = _library_headers(path, tuple(filter(_CHOOSES_HEADERS.match, flags)), folder) if path else ()
    is_gcc_for_arm = target == ARM and "clang" not in Path(compiler).name
    kept = [flag for flag in flags if not _CHANGES_NO_IR.match(flag) or flag.startswith("-Wp,")]
    refused = _refused(target, tuple(flag for flag in kept if _MAY_BE_REFUSED.match(flag)))
    accepted = [flag for flag in kept if flag not in refused]
    own = _AS_GCC_FOR_ARM if is_gcc_for_arm else ()
    return Clang(target, headers, (*own, *accepted), folder, refused, is_gcc_for_arm)


def level_in(flags: Sequence[str]) -> str | None:
    """The last optimisation level, which is the one that counts."""
    for flag in reversed(flags):
        if flag == "-O":
            return "-O1"
        if _LEVEL.fullmatch(flag):
            return flag
    return None


def target_of(compiler: str, flags: Sequence[str]) -> str:
    stated = [flag.removeprefix("--target=") for flag in flags if flag.startswith("--target=")]
    name, path = _COMPILER_NAME.fullmatch(Path(compiler).name), _installed(compiler)
    target = stated[-1] if stated else ask(path, "-dumpmachine") if path else name and name[1]
    if not target:
        raise FirmsightError(f"there is no compiler '{compiler}'. Install it, or name another with {option('--cc')}.")
    return ARM if re.fullmatch(r"arm-(\w+-)?(none|zephyr)-eabi", target) else target


def _without_stack_note(code: bytes) -> bytes:
    """GCC's objects lack this empty section, and GNU ld warns of a mixture. Clang has no flag for it, so rename it."""
    return b".note.firmsight".join(code.rsplit(b".note.GNU-stack", 1))


def _installed(compiler: str) -> str | None:
    """A project may come from a computer that kept its compiler elsewhere."""
    return shutil.which(compiler) or shutil.which(Path(compiler).name)


def is_c_compiler(name: str) -> bool:
    return bool(_COMPILER_NAME.fullmatch(Path(name).name))


@cache
def _library_headers(compiler: str, flags: tuple[str, ...], folder: Path | None) -> tuple[str, ...]:
    """Where the compiler looks for headers, apart from its own, which only it can read."""
    listing = _SEARCH_LIST.search(_complaints(compiler, *flags, "-E", "-v", "-x", "c", "-", folder=folder))
    folders = [Path(line.strip()) for line in listing[1].splitlines()] if listing else []
    own = re.compile(r"/lib(64)?/(gcc(-cross)?|clang)/[^/]+/([^/]+/)?include(-fixed)?$")
    return tuple(str(each) for each in map(Path.resolve, folders) if not own.search(each.as_posix()))


@cache
def _refused(target: str, flags: tuple[str, ...]) -> tuple[str, ...]:
    """The flags that only another compiler knows. Clang names them in rounds, by kind."""
    if not flags:
        return ()
    names = _REFUSED.findall(_complaints(str(zig()), "clang", f"--target={target}", *flags, "-###", "-c", "-xc", "-"))
    refused = tuple(flag for flag in flags if any(flag == n or (n[-1] == "=" and flag.startswith(n)) for n in names))
    return refused and refused + _refused(target, tuple(flag for flag in flags if flag not in refused))


def _complaints(*command: str, folder: Path | None = None) -> str:
    result = subprocess.run(command, input="", capture_output=True, encoding="utf-8", errors="replace", cwd=folder)
    return result.stderr
