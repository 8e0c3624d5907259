"""Applies a policy to the IR of one file after another.

The model and the analyses are slow to import, and a build starts this once for each file. So they come in late.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from firmsight.stores.counts import source_digests
from firmsight.stores.ir.metadata import Location
from firmsight.stores.ir.module import Module
from firmsight.stores.ir.parse import parse
from firmsight.stores.rules import in_words
from firmsight.stores.store import Store, all_stores
from firmsight.stores.translation_unit import Rewritten
from firmsight.stores.verify.guards import can_guard, with_guards
from firmsight.stores.verify.nvm import InNvm, NvmRegions, Region
from firmsight.stores.verify.policies import Policy, anchor_met, expected_share, guard_pays
from firmsight.stores.verify.profile import StoreProfile
from firmsight.toolchain.clang import Clang

if TYPE_CHECKING:
    from firmsight.stores.prediction import StoreModel

_Candidates = Mapping[Store, InNvm]  # the stores that can have a guard, and may write that memory


class _Choice(NamedTuple):
    store: Store
    reason: str


@dataclass(frozen=True)
class Verifier:
    policy: Policy
    write_cost: float
    nvm: Sequence[Region] = ()
    model_folder: Path | None = None
    profile: StoreProfile | None = None
    warn: Callable[[str], object] = lambda _message: None
    on_guard: Callable[[Location, str], object] | None = None

    def rewrite(self, ir: str, clang: Clang) -> Rewritten | None:
        """None if the file needs no change."""
        module = parse(ir)
        regions = NvmRegions(module, self.nvm)
        candidates = self._candidates(module, regions)
        choices = sorted(self._choose(module, candidates), key=lambda choice: choice.store.location.line)
        exported_spans = regions.exported_spans
        if not choices and not exported_spans:
            return None
        spans_to_check: dict[Store, list[str]] = {}
        for store, _ in choices:
            if candidates[store] is InNvm.YES:
                spans_to_check[store] = []
            else:
                spans_to_check[store] = regions.span_globals
        definitions = list(regions.span_definitions(has_checks=any(spans_to_check.values())))
        return Rewritten(
            code=with_guards(module, spans_to_check, definitions, clang),
            changes_code=bool(choices),
            spans=exported_spans,
            announce=partial(self._announce, choices, candidates),
        )

    def _candidates(self, module: Module, regions: NvmRegions) -> _Candidates:
        answers = {store: regions.writes_nvm(store) for store in all_stores(module)}
        candidates = {}
        for store, answer in answers.items():
            if answer is not InNvm.NO and can_guard(store, module):
                candidates[store] = answer
        if self.nvm and InNvm.YES in answers.values() and InNvm.YES not in candidates.values():
            self.warn(f"{module.metadata.source_file} writes that memory only as volatile or atomic, so unguarded.")
        return candidates

    def _announce(self, choices: Sequence[_Choice], candidates: _Candidates) -> None:
        if not self.on_guard:
            return
        for store, reason in choices:
            if candidates[store] is InNvm.MAYBE:
                reason += ", if its address is in that memory"
            self.on_guard(store.location, reason)

    def _choose(self, module: Module, candidates: _Candidates) -> Iterator[_Choice]:
        match self.policy:
            case Policy.ALL:
                return (_Choice(store, "under the policy all") for store in candidates)
            case Policy.PROFILE:
                return self._choose_by_profile(module, candidates)
            case Policy.RULES:
                return self._choose_by_rules(module, list(candidates))
            case _:
                return self._choose_by_model(module, list(candidates))

    def _choose_by_rules(self, module: Module, stores: list[Store]) -> Iterator[_Choice]:
        for store, features in zip(stores, _features_of(module, stores), strict=True):
            if rule := anchor_met(self._model.card.rules, features):
                terms = "; ".join(map(in_words, rule.terms))
                yield _Choice(store, f"since it {terms}")

    def _choose_by_model(self, module: Module, stores: list[Store]) -> Iterator[_Choice]:
        best_share = expected_share(predicted_share=1, features=())
        if not stores or not guard_pays(best_share, self.write_cost):
            return
        from firmsight.stores.prediction import feature_matrix

        all_features = _features_of(module, stores)
        predictions = self._model.predict(feature_matrix(all_features, self._model.card.features)).tolist()
        for store, features, (_probability, predicted_share) in zip(stores, all_features, predictions, strict=True):
            share = expected_share(predicted_share, features)
            if guard_pays(share, self.write_cost):
                yield _Choice(store, f"predicted {share:.0%} silent")

    def _choose_by_profile(self, module: Module, candidates: _Candidates) -> Iterator[_Choice]:
        """A store with no counts is left to the model, unless nothing shows that it ever writes that memory."""
        assert self.profile is not None
        files = list(dict.fromkeys(store.location.file for store in candidates))
        digests = source_digests(files)
        stale_files = [file for file in files if self.profile.is_stale_for(file, digests.get(file))]
        for file in stale_files:
            self.warn(f"the profile is stale for {file}, so its stores are predicted. Measure it again.")
        unmeasured = []
        for store, in_nvm in candidates.items():
            file = store.location.file
            share = self.profile.share(digests.get(file), store.location)
            if share is None:
                if in_nvm is InNvm.YES or file in stale_files:
                    unmeasured.append(store)
            elif guard_pays(share, self.write_cost):
                yield _Choice(store, f"measured {share:.0%} silent")
        yield from self._choose_by_model(module, unmeasured)

    @cached_property
    def _model(self) -> "StoreModel":
        from firmsight.stores.prediction import StoreModel

        return StoreModel(self.model_folder)


def _features_of(module: Module, stores: list[Store]) -> list[tuple[str, ...]]:
    from firmsight.stores.features.extract import extract_features

    return list(extract_features(module, stores))
