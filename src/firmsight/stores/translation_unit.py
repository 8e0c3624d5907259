"""One C file of a build: its IR, and its rewritten code, which is made only if it is still the same program.

A build starts this once for each file, so each check is imported only where it is needed.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from firmsight.stores.ir.load import ir_of_source
from firmsight.stores.ir.syntax import quoted
from firmsight.toolchain.clang import Clang
from firmsight.toolchain.compilers import ToolError
from firmsight.toolchain.gcc import LAX_FLOATS, Gcc, macros_in, with_clangs_intrinsics

if TYPE_CHECKING:
    from firmsight.stores.equivalence.object_files import ObjectFile

_DEBUG_EMISSION_KIND = re.compile(r"(?<=emissionKind: )\w+")
_DEBUG_LEVEL = re.compile(r"-g(\d?$|gdb|dwarf|line-)")
_SOURCE_NAME = re.compile(r"^source_filename = .*", re.M)
_FLOAT_OPERATION = re.compile(r" = (fadd|fsub|fmul|fdiv|fcmp|fneg) |call .*(float|double) ")
# Without these, or with clang's idea of them, a program could give other results or fail to link.
_NEEDS_ITS_COMPILER = re.compile(
    r"--coverage|-f(profile-(arcs|generate)|test-coverage|sanitize=|single-precision-constant|call-(saved|used)-|plugin"
    r"|sso-struct)|-m(structure-size-boundary|pic-register|single-pic-base|no-pic-data-is-text-relative)"
)


@dataclass(frozen=True)
class ExportedSpan:
    """A symbol in which a file tells others the start and the size of a variable or a section."""

    symbol: str
    name: str
    is_section: bool


@dataclass(frozen=True)
class Rewritten:
    code: bytes  # IR, as text or bitcode
    changes_code: bool = True  # if not, it only exports spans
    spans: Sequence[ExportedSpan] = ()
    announce: Callable[[], object] = lambda: None  # to be called once the code is sure to be used


Rewrite = Callable[[str, Clang], Rewritten | None]  # from a file's IR; None leaves the file alone


@dataclass(frozen=True)
class CompiledUnit:
    code: bytes | None = None  # None if the user's compiler's own will do
    is_rewritten: bool = False
    obstacle: str = ""  # why it is not


class TranslationUnit:
    """A file that clang reads by itself, with no regard for how long its code takes. That suits counting stores."""

    def __init__(self, source: Path, clang: Clang, flags: Sequence[str], scratch: Path) -> None:
        self._source = source
        self._clang = clang
        self._flags = flags
        self._scratch = scratch

    def compile(self, rewrite: Rewrite, stage: str = "-c") -> CompiledUnit:
        """`stage` is -c for an object file, or -S for assembly."""
        rewritten = None
        try:
            rewritten = rewrite(self._ir, self._clang)
            if not rewritten:
                return CompiledUnit()
            compiled = self._compile_rewritten(rewritten, stage)
        except ToolError as error:
            code = None
            if rewritten:
                code = self._own_code_with_spans(rewritten.spans, stage)
            return CompiledUnit(code, obstacle=f"{self._source} is compiled unchanged, since {error}")
        rewritten.announce()
        return compiled

    def _compile_rewritten(self, rewritten: Rewritten, stage: str) -> CompiledUnit:
        self._require_no_difference()
        return CompiledUnit(self._generate(rewritten, stage), is_rewritten=True)

    def _own_code_with_spans(self, spans: Sequence[ExportedSpan], stage: str) -> bytes | None:
        """The user's compiler's code, with the spans that other files need from this one. None if it adds none."""
        return None

    def _generate(self, rewritten: Rewritten, stage: str) -> bytes:
        output = self._scratch / "rewritten"
        self._clang.generate(rewritten.code, output, stage)
        return output.read_bytes()

    @cached_property
    def _ir(self) -> str:
        """It has lines, to name its stores by. They reach the code only if the user asks for debug data."""
        ir = self._emit_ir()
        debug_levels = [flag for flag in self._flags if _DEBUG_LEVEL.match(flag)]
        if debug_levels and debug_levels[-1] != "-g0":
            return ir
        return _DEBUG_EMISSION_KIND.sub("NoDebug", ir)

    def _emit_ir(self) -> str:
        return ir_of_source(self._source, self._clang)

    def _require_no_difference(self) -> None:
        if self._first_difference:
            raise ToolError(self._first_difference)

    @cached_property
    def _first_difference(self) -> str | None:
        return next(self._differences(), None)

    def _differences(self) -> Iterator[str]:
        flags = [flag for flag in self._flags if _NEEDS_ITS_COMPILER.match(flag)]
        if flags:
            yield f"only its own compiler can honour {' '.join(flags)}"


class ClangUnit(TranslationUnit):
    """A file whose compiler is clang, from which ours differs only in promoting locals at -O0."""

    def _differences(self) -> Iterator[str]:
        yield from super()._differences()
        if self._clang.level != "-O0":
            return
        from firmsight.stores.equivalence.delay_loops import delay_loops
        from firmsight.stores.equivalence.functions import setjmp_calls
        from firmsight.stores.equivalence.side_effects import SideEffects
        from firmsight.stores.ir.parse import parse

        module = parse(self._ir)
        yield from delay_loops(SideEffects(module))
        yield from setjmp_calls(module)


class GccUnit(TranslationUnit):
    """A file whose compiler is GCC. Clang reads what GCC preprocessed, and is held against what GCC compiles."""

    def __init__(self, source: Path, clang: Clang, gcc: Gcc, scratch: Path, compiled: bytes | None = None) -> None:
        """`compiled` is GCC's object file, if that is at hand."""
        super().__init__(source, gcc.imitated_by(clang), gcc.flags, scratch)
        self._gcc = gcc
        self._compiled = compiled
        self._preprocessed_for_gcc = scratch / "preprocessed.i"
        self._preprocessed_for_clang = scratch / "preprocessed.c"

    def _emit_ir(self) -> str:
        from firmsight.stores.equivalence.object_files import laid_out_like

        preprocessed = self._preprocessed_for_clang
        self._gcc.preprocess(self._source, self._preprocessed_for_gcc)
        preprocessed.write_bytes(with_clangs_intrinsics(self._preprocessed_for_gcc.read_bytes()))
        clang = self._clang.with_flags(f"-fdebug-prefix-map={preprocessed}={self._source}")
        try:
            ir = ir_of_source(preprocessed, clang)
        except ToolError as error:
            raise ToolError(str(error).replace(str(preprocessed), "it with clang")) from error
        source_name = f"source_filename = {quoted(bytes(self._source))}"
        ir = _SOURCE_NAME.sub(lambda _: source_name, ir, count=1)  # by a function, or its backslashes would be escapes
        return laid_out_like(self._gccs_object, ir)

    @cached_property
    def _gccs_object(self) -> "ObjectFile":
        return self._object_by(self._gcc, self._compiled)

    def _object_by(self, gcc: Gcc, compiled: bytes | None = None) -> "ObjectFile":
        from firmsight.stores.equivalence.object_files import read_object

        if not compiled:
            compiled = gcc.compile(self._preprocessed_for_gcc, self._scratch / "theirs.o", "-g0", "-c")
        return read_object(compiled)

    def _compile_rewritten(self, rewritten: Rewritten, stage: str) -> CompiledUnit:
        from firmsight.stores.equivalence.object_files import object_differences, read_object, with_nobits_sections_of

        if not rewritten.changes_code:
            return CompiledUnit(self._own_code_with_spans(rewritten.spans, stage))
        self._require_no_difference()
        code = self._generate(rewritten, "-c")
        differences = object_differences(self._gccs_object, read_object(code), self._flags)
        if difference := next(differences, None):
            raise ToolError(difference)
        if stage == "-S":
            return CompiledUnit(self._generate(rewritten, stage), is_rewritten=True)
        return CompiledUnit(with_nobits_sections_of(self._gccs_object, code), is_rewritten=True)

    def _differences(self) -> Iterator[str]:
        """The cheapest checks come first."""
        from firmsight.stores.equivalence import flags_and_attributes

        yield from flags_and_attributes.flag_differences(self._flags)
        preprocessed = _read_text(self._preprocessed_for_clang)
        yield from flags_and_attributes.pragma_and_attribute_differences(preprocessed)
        yield from flags_and_attributes.target_differences(self._gcc.macros, macros_in(self._clang.definitions()))
        # Without its keyword, an inline function has a body at -O0 too.
        unoptimising = self._clang.with_flags("-O0", "-gline-tables-only", "-Dinline=")
        unpromoted_ir = unoptimising.emit_ir(self._preprocessed_for_clang)
        yield from self._code_differences(preprocessed, unpromoted_ir)
        if _FLOAT_OPERATION.search(unpromoted_ir):
            yield from self._float_differences()

    def _code_differences(self, preprocessed: str, unpromoted_ir: str) -> Iterator[str]:
        from firmsight.stores.equivalence import data, functions, gcc_dumps
        from firmsight.stores.equivalence.delay_loops import delay_loops
        from firmsight.stores.equivalence.side_effects import SideEffects
        from firmsight.stores.ir.llvm import promote_locals
        from firmsight.stores.ir.parse import parse

        module = parse(promote_locals(unpromoted_ir))
        effects = SideEffects(module)
        yield from delay_loops(effects)
        yield from data.weak_constants(module, unpromoted_ir)
        yield from data.padding_reads(module, unpromoted_ir)
        yield from functions.assumed_registers(module)
        yield from functions.register_variables(preprocessed, unpromoted_ir)
        yield from functions.code_in_named_sections(module)
        if self._clang.level == "-O0":
            yield from functions.setjmp_calls(module)
        gimple, rtl = self._first_dumps()
        yield from gcc_dumps.wide_bit_field_arithmetic(gimple)
        yield from gcc_dumps.effect_differences(rtl, effects)

    def _first_dumps(self) -> tuple[str, str]:
        """GCC's GIMPLE and RTL, before it optimises."""
        gimple = self._scratch / "tree-ssa"
        rtl = self._scratch / "rtl-expand"
        gimple.touch()  # a file with no function gets no dump
        rtl.touch()
        flags = ["-O0", "-g0", "-S", f"-fdump-tree-ssa={gimple}", f"-fdump-rtl-expand={rtl}"]
        self._gcc.compile(self._preprocessed_for_gcc, self._scratch / "first.s", *flags)
        return _read_text(gimple), _read_text(rtl)

    def _float_differences(self) -> Iterator[str]:
        """Clang is held to the source's roundings. So it matches GCC if GCC took no liberty with them."""
        lax_flags = [flag for flag in self._flags if LAX_FLOATS.match(flag)]
        can_fuse = "__FP_FAST_FMAF" in self._gcc.macros and "-ffp-contract=off" not in self._flags
        if not lax_flags and not can_fuse:
            return
        strict_object = self._object_by(self._gcc.with_strict_floats())
        if strict_object.contents == self._gccs_object.contents:
            return
        if lax_flags:
            yield f"clang would round its floats differently under {' '.join(lax_flags)}"
        else:
            yield "GCC fuses multiplications and additions in it, and clang would fuse others. Try -ffp-contract=off"

    def _own_code_with_spans(self, spans: Sequence[ExportedSpan], stage: str) -> bytes | None:
        if not spans:
            return None
        assembly_file = self._scratch / "with-spans.s"
        assembly = self._gcc.compile(self._source, assembly_file, "-S", "-xc")
        for span in spans:
            assembly += self._assembly_of(span).encode()
        if stage == "-S":
            return assembly
        assembly_file.write_bytes(assembly)
        return self._gcc.compile(assembly_file, self._scratch / "with-spans.o", "-g0", "-c")

    def _assembly_of(self, span: ExportedSpan) -> str:
        section = ".data.rel.ro" if "__PIC__" in self._gcc.macros else ".rodata"
        return (
            f".section {section}.firmsight_nvm\n"
            f".balign {self._gcc.macros['__SIZEOF_POINTER__']}\n"
            f'.weak "{span.symbol}"\n'
            f'.hidden "{span.symbol}"\n'
            f'"{span.symbol}": .dc.a {self._start_and_size(span)}\n'
        )

    def _start_and_size(self, span: ExportedSpan) -> str:
        if span.is_section:
            return f'".startof.{span.name}", ".sizeof.{span.name}"'
        for symbol in self._gccs_object.symbols:
            if symbol.is_variable and symbol.name_in_source == span.name:
                return f"{symbol.name}, {symbol.size}"
        return "0, 0"  # GCC has optimised it away


def _read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")
