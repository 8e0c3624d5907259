"""The user's GCC: how it reads a file, what it makes of it, and the clang that comes closest."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from firmsight.toolchain.clang import Clang
from firmsight.toolchain.command_line import options_in
from firmsight.toolchain.compilers import as_argument, run

LAX_FLOATS = re.compile(
    r"-Ofast|-f(fast-math|unsafe-math-optimizations|associative-math|reciprocal-math|finite-math-only"
    r"|no-signed-zeros|cx-limited-range|fp-contract=(fast|on))$"
)

_STRICT_FLOATS = (
    "-fno-fast-math",
    "-fno-unsafe-math-optimizations",
    "-fno-associative-math",
    "-fno-reciprocal-math",
    "-fno-finite-math-only",
    "-fsigned-zeros",
    "-fno-cx-limited-range",
    "-ffp-contract=off",
)
_WRITES_OTHER_FILES = re.compile(r"-fstack-usage|-save-temps|-Wa,-a|-fcallgraph-info|-fdump-|-fopt-info|-aux-info")
_CHANGES_PREPROCESSED_TEXT = re.compile(r"-g|-d[A-Z]|-P$|-CC?$")
_FOR_THE_PREPROCESSOR = re.compile(r"-[DU]|-include|-imacros|-Wp,|-Xpreprocessor")
_DEFINITION = re.compile(r"^#define (\w+) (.*)", re.M)
_LINE_MARKER = re.compile(rb'# \d+ "(.*)"')
_ENTERS_SYSTEM_HEADER = b'" 1 3 4'  # the flags at the end of a line marker
_STANDARDS = {"199409": "89", "199901": "99", "201112": "11", "201710": "17"}  # by __STDC_VERSION__
_FIRST_GCC_WITHOUT_COMMON = 10
# What the C libraries' headers say to GCC, and what GCC calls a function, in clang's words.
_DIALECT = (
    "-D_Float32=float",
    "-D_Float64=double",
    "-D_Float32x=double",
    "-D_Float64x=long double",
    "-D_Float128=__float128",
    "-D__malloc__(...)=",
    "-D__PRETTY_FUNCTION__=__func__",
)


@dataclass(frozen=True)
class Gcc:
    command: tuple[str, ...]
    flags: tuple[str, ...]

    @cached_property
    def macros(self) -> Mapping[str, str]:
        """Those that it defines by itself, which tell its defaults."""
        flags = self._flags_without(_FOR_THE_PREPROCESSOR)
        definitions = run([*self.command, *flags, "-dM", "-E", "-xc", "-"], "asking it")
        return macros_in(definitions)

    def preprocess(self, source: Path, output: Path) -> None:
        flags = self._flags_without(_CHANGES_PREPROCESSED_TEXT)
        run([*self.command, *flags, "-E", "-xc", as_argument(source), "-o", output], f"preprocessing {source}")

    def compile(self, source: Path, output: Path, *flags: str) -> bytes:
        """To machine code even under -flto, and with nothing said, since the user's own command says it."""
        command = [*self.command, *self._flags_without(), "-fno-lto", "-w", *flags]
        run([*command, as_argument(source), "-o", output], f"running {self.command[0]}")
        return output.read_bytes()

    def with_strict_floats(self) -> "Gcc":
        return replace(self, flags=(*self.flags, *_STRICT_FLOATS, self._errno_flag))

    def imitated_by(self, clang: Clang) -> Clang:
        """For text that this GCC has preprocessed. Each float operation is rounded as the source writes it."""
        flags = self._defaults(clang)
        for option in options_in(clang.flags):
            flag = option[0]
            is_users_macro = _FOR_THE_PREPROCESSOR.match(flag) and flag in self.flags
            if flag == "-Ofast":
                flags.append("-O3")
            elif not is_users_macro and not LAX_FLOATS.match(flag):
                flags += option
        return replace(clang, flags=(*flags, *self._overrides(), *_DIALECT))

    def _defaults(self, clang: Clang) -> list[str]:
        """Where GCC's differ from clang's. The user's flags follow, and win."""
        version = self.macros.get("__STDC_VERSION__", "199409").removesuffix("L")
        flags = [f"-std=gnu{_STANDARDS.get(version, '23')}", "-fno-finite-loops"]
        if int(self.macros["__GNUC__"]) < _FIRST_GCC_WITHOUT_COMMON:
            flags.append("-fcommon")
        if clang.level in ("-O1", "-Og"):
            flags.append("-fno-strict-aliasing")
        if clang.level not in ("-O3", "-Ofast"):
            flags.append("-fno-unroll-loops")  # below -O3, GCC unrolls only where the code gets no larger
        if clang.is_bare_metal:
            flags.append("-fno-delete-null-pointer-checks")  # there is memory at address 0
        return flags

    def _overrides(self) -> list[str]:
        """These follow the user's flags, and win."""
        flags = ["-ffp-contract=off", self._errno_flag]
        if self.macros.get("__ARM_SIZEOF_MINIMAL_ENUM") == "4":
            flags.append("-fno-short-enums")
        if "-fno-tree-loop-distribute-patterns" in self.flags:  # as start-up code and a memset of one's own need
            flags += ["-fno-builtin-memset", "-fno-builtin-memcpy", "-fno-builtin-memmove", "-fno-builtin-strlen"]
        return flags

    @property
    def _errno_flag(self) -> str:
        if "__NO_MATH_ERRNO__" in self.macros:
            return "-fno-math-errno"
        return "-fmath-errno"

    def _flags_without(self, *unwanted: re.Pattern[str]) -> list[str]:
        """Those that write other files are always left out."""
        flags = []
        for option in options_in(self.flags):
            if not any(pattern.match(option[0]) for pattern in (_WRITES_OTHER_FILES, *unwanted)):
                flags += option
        return flags


def macros_in(definitions: str) -> dict[str, str]:
    return dict(_DEFINITION.findall(definitions))


def with_clangs_intrinsics(text: bytes) -> bytes:
    """Preprocessed text with clang's arm_acle.h for GCC's. CMSIS includes it, and each is made of its own builtins."""
    lines = []
    is_inside = False
    for line in text.split(b"\n"):
        if marker := _LINE_MARKER.match(line):
            is_inside = marker[1].endswith(b"/arm_acle.h")
            lines.append(line)
            if is_inside and line.endswith(_ENTERS_SYSTEM_HEADER):
                lines.append(b"#include <arm_acle.h>")
        elif not is_inside:
            lines.append(line)
    return b"\n".join(lines)
