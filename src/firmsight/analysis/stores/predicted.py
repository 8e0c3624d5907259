"""Predicts which stores are silent, and tells why, without running anything."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmsight.analysis.garbage_collection import collection_paused
from firmsight.analysis.stores.project import Project, is_c, is_ir
from firmsight.analysis.stores.result import Failure, PredictionOptions, StoreEntry, Stores
from firmsight.boards.catalogue import load_board
from firmsight.errors import FirmsightError
from firmsight.explain.shapley import shapley_values
from firmsight.files import require_file
from firmsight.option_names import errors_name_flags
from firmsight.run.options import TargetOptions
from firmsight.stores.features.extract import extract_features
from firmsight.stores.ir.module import Module
from firmsight.stores.ir.parse import parse
from firmsight.stores.prediction import StoreModel, feature_matrix
from firmsight.stores.rules import advice_for, meets_rule, term_of
from firmsight.stores.store import StoreKind, all_stores
from firmsight.toolchain.program import Paths, as_flags, as_paths

_KINDS = {StoreKind.PLAIN: "store", StoreKind.FILL: "memset", StoreKind.COPY: "memcpy"}
_NO_STORES = "No store was found. Locals are kept in registers, and a static function that nothing calls is dropped."
_OTHER_LANGUAGES = (".s", ".sx", ".asm", ".cc", ".cpp", ".cxx", ".c++", ".hpp")
_PROBABILITY_COLUMN = 0  # of the model's output; the other is the silent share


def predict(
    program: Paths, target: TargetOptions, options: PredictionOptions, on_file: Callable[[str], object] | None
) -> Stores:
    """A file that cannot be read is listed in `failures`. If none can, the first one's error is raised."""
    paths = as_paths(program)
    project = Project(load_board(None), target.cc, as_flags(target.cflags))
    project.add(paths, options.compile_commands)
    predictor = Predictor(options)
    entries, failures = predictor.predict_project(project, on_file)
    skipped = []
    for source in project.sources:
        if _is_other_language(source):
            skipped.append(source)
        elif not _can_analyse(source):
            failures.append(Failure(str(source), _why_unreadable(source)))
    if len(failures) + len(skipped) == len(project.sources):
        raise FirmsightError(_why_nothing_was_read(failures, skipped))
    warnings = project.warnings()
    if skipped:
        warnings.append(f"Skipped, as they are not C: {', '.join(each.name for each in skipped)}")
    if not entries:
        warnings.append(_NO_STORES)
    result = Stores(
        program=" ".join(map(str, paths)),
        stores=tuple(entries),
        assumptions=tuple(project.assumptions),
        warnings=tuple(warnings),
        failures=tuple(failures),
        optimisation=project.optimisation,
    )
    return predictor.with_model_details(result)


class Predictor:
    def __init__(self, options: PredictionOptions) -> None:
        self._model = StoreModel(options.model)
        self._operating_point = self._model.operating_point(options.precision, options.recall)
        self._explainer = _Explainer(self._model) if options.explain else None

    def predict_module(self, module: Module) -> list[StoreEntry]:
        """An entry for each of `all_stores`."""
        stores = all_stores(module)
        features = list(extract_features(module, stores))
        matrix = feature_matrix(features, self._model.card.features)
        predictions = self._model.predict(matrix).round(4).tolist()
        entries = []
        for store, codes, (probability, share) in zip(stores, features, predictions, strict=True):
            entry = StoreEntry(
                file=store.location.file,
                line=store.location.line or None,
                function=store.location.function,
                column=store.location.column or None,
                kind=_KINDS[store.kind],
                features=codes,
                probability=probability,
                silent_share=share,
                likely_silent=probability >= self._operating_point.threshold,
            )
            if self._explainer:
                entry = self._explainer.explained(entry)
            entries.append(entry)
        return entries

    def predict_project(
        self, project: Project, on_file: Callable[[str], object] | None = None
    ) -> tuple[list[StoreEntry], list[Failure]]:
        """A file that fails costs only its own stores."""
        entries = []
        failures = []
        for compilation in project.compilations:
            source = compilation.source
            if not _can_analyse(source):
                continue
            if on_file:
                on_file(source.name)
            try:
                with collection_paused():
                    entries += self.predict_module(parse(project.ir(compilation)))
            except FirmsightError as error:
                failures.append(Failure(str(source), str(error)))
        return entries, failures

    def with_model_details(self, result: Stores) -> Stores:
        if self._explainer:
            result = replace(result, base_probability=self._explainer.base_probability)
        return replace(
            result,
            model=self._model.name,
            threshold=self._operating_point.threshold,
            expected_precision=self._operating_point.precision,
            expected_recall=self._operating_point.recall,
        )


class _Explainer:
    """Tells why a model flags a store: by a rule, by Shapley values and with a hint."""

    def __init__(self, model: StoreModel) -> None:
        self._model = model
        typical = model.card.background or StoreModel().card.background
        self._background = feature_matrix([codes.split() for codes in typical], model.card.features)
        self.base_probability = round(float(self._probabilities(self._background).mean()), 4)
        self._attributions = cache(self._attribute)

    def explained(self, entry: StoreEntry) -> StoreEntry:
        entry = replace(entry, rule=())
        if not entry.likely_silent:
            return entry
        entry = replace(entry, attributions=self._attributions(entry.features), advice=advice_for(entry.features))
        for rule in self._model.card.rules:
            if meets_rule(rule.terms, entry.features):
                return replace(entry, rule=rule.terms, rule_precision=rule.precision)
        return entry

    def _probabilities(self, rows: NDArray[Any]) -> NDArray[np.floating]:
        return self._model.predict(rows)[:, _PROBABILITY_COLUMN]

    def _attribute(self, features: tuple[str, ...]) -> dict[str, float]:
        """By term, the greatest first."""
        codes = self._model.card.features
        (is_present,) = feature_matrix([features], codes) > 0
        values = shapley_values(self._probabilities, is_present, self._background > 0).round(5)
        attributions = {}
        for index in (-values).argsort(kind="stable"):
            if values[index]:
                attributions[term_of(codes[index], is_present[index])] = float(values[index])
        return attributions


def _can_analyse(path: Path) -> bool:
    return is_c(path) or is_ir(path)


def _is_other_language(path: Path) -> bool:
    return path.suffix.lower() in _OTHER_LANGUAGES


def _why_nothing_was_read(failures: list[Failure], skipped: list[Path]) -> str:
    if not failures:
        return _why_unreadable(skipped[0])
    first, *others = failures
    if others:
        return f"{first.message} ({len(others)} more failed too.)"
    return first.message


def _why_unreadable(path: Path) -> str:
    try:
        require_file(path)
    except FirmsightError as error:
        return str(error)
    if _is_other_language(path):
        measuring = "--measure its ELF" if errors_name_flags() else "give its ELF to measure_stores"
        return f"{path} is not C, the only language that is analysed. Give its LLVM IR, or {measuring}."
    measuring = "add --measure" if errors_name_flags() else "call measure_stores"
    return f"{path} is neither C (.c) nor LLVM IR (.ll, .bc). To count the silent stores of an ELF, {measuring}."
