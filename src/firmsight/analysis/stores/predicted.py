"""Predicts which stores are silent, without running anything."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from firmsight.analysis.garbage_collection import collection_paused
from firmsight.analysis.stores.project import C_SUFFIXES, Project
from firmsight.analysis.stores.reasons import Explainer
from firmsight.analysis.stores.result import Failure, PredictionOptions, StoreEntry, Stores
from firmsight.boards.catalogue import load_board
from firmsight.errors import FirmsightError
from firmsight.files import require_file
from firmsight.option_names import errors_name_flags
from firmsight.run.options import TargetOptions
from firmsight.stores.features.extract import describe_stores
from firmsight.stores.ir.model import Module
from firmsight.stores.ir.parse import parse
from firmsight.stores.prediction import StoreModel, feature_matrix
from firmsight.stores.source import IR_SUFFIXES
from firmsight.stores.store import Kind, all_stores
from firmsight.toolchain.build import Paths, as_flags, as_paths

_KINDS = {Kind.PLAIN: "store", Kind.FILL: "memset", Kind.COPY: "memcpy"}
_NO_STORES = "No store was found. Locals are kept in registers, and a static function that nothing calls is dropped."
_OTHER_LANGUAGES = (".s", ".sx", ".asm", ".cc", ".cpp", ".cxx", ".c++", ".hpp")


class Predictor:
    def __init__(self, options: PredictionOptions) -> None:
        self._model = StoreModel(options.model)
        self._point = self._model.operating_point(options.precision, options.recall)
        self._explainer = Explainer(self._model) if options.explain else None

    def entries(self, module: Module) -> list[StoreEntry]:
        """One for each of `all_stores`."""
        stores = all_stores(module)
        features = list(describe_stores(module, stores))
        predictions = self._model.predict(feature_matrix(features, self._model.card.features)).round(4).tolist()
        entries = [
            StoreEntry(
                file=store.location.file,
                line=store.location.line or None,
                function=store.location.function,
                column=store.location.column or None,
                kind=_KINDS[store.kind],
                features=codes,
                probability=probability,
                silent_share=share,
                likely_silent=probability >= self._point.threshold,
            )
            for store, codes, (probability, share) in zip(stores, features, predictions, strict=True)
        ]
        return list(map(self._explainer.explained, entries)) if self._explainer else entries

    def over(
        self, project: Project, on_file: Callable[[str], object] | None = None
    ) -> tuple[list[StoreEntry], list[Failure]]:
        """A file that fails costs only its own stores."""
        entries, failures = [], []
        for compilation in project.compilations:
            source = compilation.source
            if source.suffix.lower() not in (*C_SUFFIXES, *IR_SUFFIXES):
                continue
            if on_file:
                on_file(source.name)
            try:
                with collection_paused():
                    entries += self.entries(parse(project.ir(compilation)))
            except FirmsightError as error:
                failures.append(Failure(str(source), str(error)))
        return entries, failures

    def signed(self, result: Stores) -> Stores:
        threshold, precision, recall = self._point
        return replace(
            result,
            model=self._model.name,
            threshold=threshold,
            expected_precision=precision,
            expected_recall=recall,
            base_probability=self._explainer.base_probability if self._explainer else None,
        )


def predict(
    program: Paths, target: TargetOptions, options: PredictionOptions, on_file: Callable[[str], object] | None
) -> Stores:
    """A file that cannot be read is listed in `failures`. If none can, the first one's error is raised."""
    paths = as_paths(program)
    project = Project(load_board(None), target.cc, as_flags(target.cflags))
    project.add(paths, Path(options.compile_commands) if options.compile_commands else None)
    predictor = Predictor(options)
    entries, failures = predictor.over(project, on_file)
    others = [
        each.source for each in project.compilations if each.source.suffix.lower() not in (*C_SUFFIXES, *IR_SUFFIXES)
    ]
    skipped = [each for each in others if each.suffix.lower() in _OTHER_LANGUAGES]
    failures += [Failure(str(each), _why_unreadable(each)) for each in others if each not in skipped]
    if len(failures) + len(skipped) == len(project.compilations):
        more = f" ({len(failures) - 1} more failed too.)" if len(failures) > 1 else ""
        raise FirmsightError(failures[0].message + more if failures else _why_unreadable(skipped[0]))
    warnings = [f"Skipped, as they are not C: {', '.join(each.name for each in skipped)}"] if skipped else []
    warnings += [_NO_STORES] if not entries else []
    result = Stores(
        program=" ".join(map(str, paths)),
        stores=tuple(entries),
        assumptions=tuple(project.assumptions),
        warnings=(*project.warnings, *warnings),
        failures=tuple(failures),
        optimisation=project.optimisation,
    )
    return predictor.signed(result)


def _why_unreadable(path: Path) -> str:
    try:
        require_file(path)
    except FirmsightError as error:
        return str(error)
    if path.suffix.lower() in _OTHER_LANGUAGES:
        measuring = "--measure its ELF" if errors_name_flags() else "give its ELF to measure_stores"
        return f"{path} is not C, the only language that is analysed. Give its LLVM IR, or {measuring}."
    measuring = "add --measure" if errors_name_flags() else "call measure_stores"
    return f"{path} is neither C (.c) nor LLVM IR (.ll, .bc). To count the silent stores of an ELF, {measuring}."
