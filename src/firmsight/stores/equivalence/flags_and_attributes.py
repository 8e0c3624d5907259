"""What the user tells the compiler: flags, the target, pragmas and attributes.

Clang stands in for GCC only under the flags and attributes that are listed here.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from firmsight.toolchain.command_line import options_in
from firmsight.toolchain.gcc import LAX_FLOATS

_AFFECTS_CODE = re.compile(r"-[fm]|-pg?$|--coverage|-Wa,|-Xassembler|-gsplit-dwarf|-traditional")
# These mean the same to both. Each may also start with no-.
_SAME_MEANING = """
    function-sections data-sections common builtin(-.*)? freestanding hosted (un)?signed-char short-enums short-wchar
    strict-aliasing strict-overflow wrapv delete-null-pointer-checks pic pie PIC PIE plt visibility=.* tls-model=.*
    semantic-interposition omit-frame-pointer (asynchronous-)?unwind-tables exceptions stack-protector(-.*)?
    gnu89-inline zero-initialized-in-bss ms-extensions dollars-in-identifiers asm ident jump-tables
    math-errno trapping-math fixed-r\\d+ (debug|file|macro)-prefix-map=.* cf-protection(=.*)? stack-clash-protection
    signed-bitfields optimize-sibling-calls merge-(all-)?constants fp-contract=off (input|exec)-charset=(?i:utf-8)
"""
# These choose among equal programs, or only make reports. The widths of volatile accesses are compared apart.
_NO_MEANING = """
    tree-.* ipa-.* (partial-|early-)?inlin.* unroll-.* peel-loops sched.* reorder-.* align-.* gcse.* move-loop-.*
    if-conversion2? ivopts caller-saves crossjumping defer-pop expensive-optimizations conserve-stack peephole2?
    shrink-wrap.* split-(loops|paths|wide-types) unswitch-loops rename-registers web section-anchors store-merging
    isolate-erroneous-paths-.* strict-volatile-bitfields printf-return-value allow-store-data-races
    lto.* fat-lto-objects use-linker-plugin use-ld=.* rtti threadsafe-statics use-cxa-atexit random-seed=.*
    stack-usage callgraph-info.* cyclomatic-complexity dump-.* opt-info.* verbose-asm analyzer.* record-gcc-switches
    diagnostics-.* message-length=.* max-errors=.* show-column track-macro-expansion.* var-tracking.*
    eliminate-unused-debug-.* debug-types-section dwarf2-cfi-asm
"""
_PROCESSOR = """
    cpu=.* arch=.* tune=.* fpu=.* float-abi=.* thumb arm thumb-interwork abi=aapcs little-endian big-endian long-calls
    unaligned-access slow-flash-data pure-code sched-prolog fp16-format=ieee tp=soft
    64 sse[\\d.]* ssse3 avx2? fma popcnt bmi2? red-zone omit-leaf-frame-pointer
"""
_ASSEMBLER = r"-a[a-z]*(=[^,]*)? -g[^,]* --gdwarf[^,]* --noexecstack --(no-|fatal-)?warn(ings)? -mimplicit-it=\w+"

_TARGET_MACROS = """
    __ARM_ARCH __ARM_ARCH_PROFILE __thumb__ __ARM_FP __ARM_PCS_VFP __ARM_FEATURE_DSP __ARM_FEATURE_IDIV __ARM_BIG_ENDIAN
    __ARM_SIZEOF_MINIMAL_ENUM __CHAR_UNSIGNED__ __SIZEOF_LONG__ __SIZEOF_POINTER__ __SIZEOF_LONG_DOUBLE__
    __SIZEOF_WCHAR_T__
"""
_HALF_PRECISION = 2  # a bit of __ARM_FP, which GCC sets only if a format is named

_PRAGMA_OF_ONE_COMPILER = re.compile(
    r"^[ \t]*#pragma (GCC (?:optimize|target|arm)|scalar_storage_order|(?:no_)?long_calls"
    r"|clang (?!diagnostic|system_header)\w+|STDC \w+(?= ON)|float_control|options|align|ms_struct)\b",
    re.M,
)
_DIRECTIVE_OR_STRING = re.compile(r"""^#.*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'""", re.M)
_ATTRIBUTES_START = re.compile(r"\b__attribute(?:__)?\s*\(\s*\(|\[\s*\[")
_ATTRIBUTE_TOKEN = re.compile(r"(?:\w+\s*::\s*)?(?P<name>\w+)|(?P<opening>[(\[])|(?P<closing>[)\]])")
# Those that both honour alike, then those that only warn or give a hint.
_HARMLESS_ATTRIBUTES = """
    alias aligned always_inline cleanup common const constructor destructor gnu_inline interrupt long_call may_alias
    mode naked no_instrument_function no_stack_protector nocommon noinline noreturn Noreturn packed pcs pure retain
    returns_twice section short_call tls_model transparent_union used vector_size visibility weak weakref

    access alloc_align alloc_size artificial assume_aligned cold deprecated designated_init error externally_visible
    fallthrough fd_arg fd_arg_read fd_arg_write flatten format format_arg hot leaf malloc maybe_unused no_icf
    no_sanitize no_sanitize_address no_sanitize_thread no_sanitize_undefined noclone nodiscard nonnull nonstring nothrow
    returns_nonnull sentinel unavailable unused warn_if_not_aligned warn_unused_result warning
"""


def _any_of(patterns: str) -> str:
    alternatives = "|".join(patterns.split())
    return f"({alternatives})"


_TRUSTED_FLAG = re.compile(
    rf"-f(no-)?{_any_of(_SAME_MEANING + _NO_MEANING)}|-m(no-)?{_any_of(_PROCESSOR)}|-Wa(,{_any_of(_ASSEMBLER)})+"
)


def flag_differences(flags: Sequence[str]) -> Iterator[str]:
    untrusted = []
    for flag_and_values in options_in(flags):
        if not _is_trusted(flag_and_values[0]):
            untrusted += flag_and_values
    if untrusted:
        yield f"only its own compiler can honour {' '.join(untrusted)}"


def _is_trusted(flag: str) -> bool:
    if LAX_FLOATS.match(flag) or flag == "-fno-fast-math":
        return True  # these are judged by what they do to the file
    return not _AFFECTS_CODE.match(flag) or bool(_TRUSTED_FLAG.fullmatch(flag))


def target_differences(gcc_macros: Mapping[str, str], clang_macros: Mapping[str, str]) -> Iterator[str]:
    """Each compiler's own macros tell the processor and the sizes of types that it assumes."""
    for name in _TARGET_MACROS.split():
        if _macro_value(gcc_macros, name) != _macro_value(clang_macros, name):
            yield f"clang takes these flags for another target ({name} differs)"


def _macro_value(macros: Mapping[str, str], name: str) -> int | str | None:
    """One spells as 0x4 or 'M' what the other spells as 4 or 77."""
    text = macros.get(name)
    if not text:
        return text
    if name == "__ARM_FP":
        return int(text, 0) & ~_HALF_PRECISION
    if text.startswith("'"):
        return ord(text[1])
    if re.fullmatch(r"0x[0-9a-fA-F]+|0|[1-9]\d*", text):
        return int(text, 0)
    return text


def pragma_and_attribute_differences(preprocessed: str) -> Iterator[str]:
    for name in _PRAGMA_OF_ONE_COMPILER.findall(preprocessed):
        yield f"clang treats #pragma {name} differently"
    code = _DIRECTIVE_OR_STRING.sub(" ", preprocessed)
    harmless = set(_HARMLESS_ATTRIBUTES.split())
    for opening in _ATTRIBUTES_START.finditer(code):
        for name in _attribute_names(code, opening.end()):
            if name not in harmless:
                yield f"clang treats the attribute '{name}' differently"


def _attribute_names(code: str, start: int) -> Iterator[str]:
    """Of the list that starts there, without their arguments."""
    depth = 0
    for token in _ATTRIBUTE_TOKEN.finditer(code, start):
        if token["opening"]:
            depth += 1
        elif token["closing"]:
            if depth == 0:
                return
            depth -= 1
        elif depth == 0:
            yield token["name"].strip("_")
