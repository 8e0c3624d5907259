"""Takes a C compiler's command line apart."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from firmsight.errors import FirmsightError
from firmsight.files import read_file

_TAKES_A_WORD = re.compile(
    r"-([oxIDULlTuzeB]|M[FTQJ]|X\w+|mllvm|arch|aux-info|dump(base|base-ext|dir)|framework"
    r"|i(nclude|macros|system|quote|dirafter|sysroot|prefix|withprefix(before)?))"
)
_JOINED = {
    "-target": "--target",
    "--sysroot": "--sysroot",
    "-specs": "--specs",
    "--specs": "--specs",
    "--param": "--param",
}
_DEPENDENCIES = re.compile(r"-M(M?D|[PG]|[FTQJ].*)")
_DEPENDENCIES_BY_PREPROCESSOR = re.compile(r"-Wp,(?P<flag>-MM?D),(?P<file>.*)")
_MAKES_NO_CODE = ("-E", "-M", "-MM", "-fsyntax-only", "-emit-llvm", "-###")
_STOPS_BEFORE_ASSEMBLING = (*_MAKES_NO_CODE, "-S")
_LANGUAGE_BY_SUFFIX = "none"  # as -x has it
_FOR_THE_LINKER = re.compile(
    r"-([lLT]|Wl,|Xlinker$|[uze]$|framework$|shared|static|rdynamic|(no-)?pie$|s$|nostartfiles)"
)
_MOST_RESPONSE_BYTES = 16 << 20


@dataclass
class CommandLine:
    sources: list[str] = field(default_factory=list)  # in C
    flags: list[str] = field(default_factory=list)  # those that say how to compile them
    dependency_flags: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)  # input files that are not C
    stage: str = ""  # -c or -S, a flag with which no code is made, or empty to link
    output: str = ""
    words: list[str] = field(default_factory=list)  # all, with response files read

    @property
    def makes_code(self) -> bool:
        return bool(self.sources) and self.stage not in _MAKES_NO_CODE and self.output != "-"

    @property
    def linked_program(self) -> Path | None:
        has_inputs = self.sources or self.others
        makes_library = "-shared" in self.words or "-r" in self.words
        if self.stage or not has_inputs or makes_library:
            return None
        return Path(self.output or "a.out")


def parse_command_line(arguments: Sequence[str], folder: Path = Path()) -> CommandLine:
    """`arguments` follow the compiler's name."""
    command = CommandLine(words=list(_with_response_files_read(arguments, folder)))
    language = _LANGUAGE_BY_SUFFIX
    words = iter(command.words)
    for word in words:
        option = [word]
        if _TAKES_A_WORD.fullmatch(word):
            option.append(next(words, ""))
        if word in _JOINED:
            command.flags.append(f"{_JOINED[word]}={next(words, '')}")
        elif word.startswith("-o"):
            command.output = "".join(option).removeprefix("-o")
        elif word.startswith("-x"):
            language = "".join(option).removeprefix("-x")
        elif word == "-c" or word in _STOPS_BEFORE_ASSEMBLING:
            if command.stage not in _STOPS_BEFORE_ASSEMBLING:
                command.stage = word
        elif _DEPENDENCIES.fullmatch(word):
            command.dependency_flags += option
        elif dependencies := _DEPENDENCIES_BY_PREPROCESSOR.fullmatch(word):
            command.dependency_flags += [dependencies["flag"], "-MF", dependencies["file"]]
        elif word == "-":  # standard input
            command.others.append(word)
        elif word.startswith("-"):
            if not _FOR_THE_LINKER.match(word):
                command.flags += option
        elif _is_c_file(word, language):
            command.sources.append(word)
        else:
            command.others.append(word)
    return command


def options_in(flags: Sequence[str]) -> Iterator[list[str]]:
    """Each flag, with the word that it takes."""
    words = iter(flags)
    for word in words:
        if _TAKES_A_WORD.fullmatch(word) or word == "-meabi":
            yield [word, next(words, "")]
        else:
            yield [word]


def words_of(text: str, source: Path) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise FirmsightError(f"{source} has a command with an unclosed quote.") from error


def _is_c_file(name: str, language: str) -> bool:
    if language == _LANGUAGE_BY_SUFFIX:
        return name.endswith((".c", ".i"))
    return language == "c"


def _with_response_files_read(arguments: Sequence[str], folder: Path) -> Iterator[str]:
    for argument in arguments:
        if not argument.startswith("@"):
            yield argument
            continue
        path = folder / argument.removeprefix("@")
        if path.is_file():
            text = read_file(path, _MOST_RESPONSE_BYTES).decode("utf-8-sig", errors="replace")
            yield from words_of(text, path)
        else:
            yield argument
