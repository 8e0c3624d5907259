"""One build of a package: its object files with their IR, and what the runs of its programs counted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from firmsight.errors import FirmsightError
from firmsight.files import write_file
from firmsight.lab.jobs import fingerprint
from firmsight.stores.instrument import module_digest
from firmsight.stores.ir.load import ir_of_source
from firmsight.toolchain.clang import Clang, clang_for
from firmsight.toolchain.compilers import run

OLD_C = ("-std=gnu17", "-fcommon")

# The places in a store's list of counts.
EXECUTIONS, SILENT, JUNK_EXECUTIONS, JUNK_SILENT = range(4)

StoreKey = tuple[str, int]  # a module's digest, and the store's number in it
RunCounts = dict[StoreKey, tuple[int, int]]  # in one run, each store's executions and its silent ones


@dataclass
class Build:
    """Compiles each file once."""

    root: Path  # of the package's files
    folder: Path  # for all that is made
    compiler: str
    flags: Sequence[str]
    compile: Callable[[str, Clang, Path], None]  # makes an object file of a file's IR
    failures: list[str] = field(default_factory=list)

    def object_of(self, source: str, flags: Sequence[str] = ()) -> Path:
        """Its IR is kept beside it, named by its digest."""
        clang = clang_for(self.compiler, [*OLD_C, *self.flags, *flags], self.root)
        path = Path(source)
        own_content = None  # a file of the package is pinned by the archive's checksum, but one of ours may change
        if path.is_absolute() and path.exists():
            own_content = path.read_bytes()
        object_file = self.folder / f"{fingerprint(source, clang.flags, own_content)}.o"
        if not object_file.exists():
            ir = ir_of_source(path, clang)
            write_file(self.folder / f"{module_digest(ir)}.ll", ir)
            self.compile(ir, clang, object_file)
        return object_file

    def library_of(self, sources: Sequence[str]) -> Path:
        """An archive. A file that fails costs only the programs that need it."""
        objects = []
        for source in sources:
            try:
                objects.append(self.object_of(source))
            except FirmsightError as error:
                self.failures.append(str(error))
        self.folder.mkdir(parents=True, exist_ok=True)
        library = self.folder / "library.a"
        library.unlink(missing_ok=True)
        run(["ar", "qcs", library, *objects], "archiving")
        return library


@dataclass
class BuildCounts:
    """The sums over all runs. It is saved as JSON, field by field, for a later start to resume from."""

    runs: dict[str, int] = field(default_factory=dict)  # that passed, by program
    failures: list[str] = field(default_factory=list)
    counts: dict[str, dict[str, list[int]]] = field(default_factory=dict)  # by module's digest and store's number

    @property
    def run_count(self) -> int:
        return sum(self.runs.values())

    def add_run(self, program: str, as_run: RunCounts, with_junk: RunCounts) -> None:
        self.runs[program] = self.runs.get(program, 0) + 1
        for store, (executions, silent) in as_run.items():
            sums = self._sums_of(store)
            sums[EXECUTIONS] += executions
            sums[SILENT] += silent
        for store, (executions, silent) in with_junk.items():
            sums = self._sums_of(store)
            sums[JUNK_EXECUTIONS] += executions
            sums[JUNK_SILENT] += silent

    def _sums_of(self, store: StoreKey) -> list[int]:
        module, number = store
        stores = self.counts.setdefault(module, {})
        return stores.setdefault(str(number), [0, 0, 0, 0])
