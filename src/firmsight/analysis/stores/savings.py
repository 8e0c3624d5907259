"""What each policy of store-verify saves, counted on the final binary."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from firmsight.analysis.stores.guarded_builds import Builder
from firmsight.analysis.stores.measured import count_stores
from firmsight.analysis.stores.nvm import nvm_spans
from firmsight.analysis.stores.result import Folder, PredictionOptions
from firmsight.analysis.stores.traffic import Traffic
from firmsight.boards.board import Board
from firmsight.boards.catalogue import load_board
from firmsight.errors import FirmsightError
from firmsight.firmware.dwarf import ValueType, prototype
from firmsight.firmware.elf import Firmware
from firmsight.machine.outcome import Outcome, Stop
from firmsight.option_names import option
from firmsight.run.execution import RunObserver
from firmsight.run.options import RunOptions, TargetOptions
from firmsight.run.start_up import execute
from firmsight.run.target import LoadedTarget, named_symbols, with_overrides
from firmsight.stores.unit import Rewritten
from firmsight.stores.verify.memories import CycleCost, cycle_cost_of, write_cost_of
from firmsight.stores.verify.nvm import parse_nvm
from firmsight.stores.verify.policies import Policy
from firmsight.stores.verify.profile import StoreProfile, read_profile
from firmsight.stores.verify.verifier import Verifier
from firmsight.toolchain.build import Paths, as_flags, as_paths
from firmsight.toolchain.compilers import core_named_by

CLANG = "clang"  # the build that shows what the change of compiler does by itself

_LEAST_SAVING = 0.01
_OWN_PROFILE = "The profile was taken on this very run, which flatters it. --profile takes another."
_ALL_MEMORY = "All writable memory counts as non-volatile, the stack too. --nvm names a part."


@dataclass(frozen=True)
class SavingsOptions:
    nvm: tuple[str, ...]
    memory: str | None
    write_cost: float | None
    cycle_cost: float | None
    profile: Folder | None
    model: Folder | None


@dataclass(frozen=True)
class Build:
    policy: str
    guards: int
    reads: int
    writes: int
    bytes_written: int
    most_written_address: int | None
    most_written_symbol: str | None
    most_writes: int
    energy: float
    cycles: int
    code_bytes: int
    same_result: bool = True
    net_energy: float = 0  # with that of the cycles that it takes beyond the user's own build


@dataclass(frozen=True)
class Savings:
    """The fields are those of the JSON report, which docs/reference.md describes."""

    program: str
    call: str
    board: str
    compiler: str
    nvm: tuple[str, ...]
    write_cost: float
    cycle_cost: float
    cycle_cost_source: str
    builds: tuple[Build, ...]
    best: str
    assumptions: tuple[str, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class _Trial:
    board: Board
    run: RunOptions
    nvm: Sequence[str]
    write_cost: float
    observer: RunObserver

    def of(self, policy: str, guards: int, firmware: Firmware) -> tuple[Build, tuple[int, str]]:
        """Also what the program returned and printed."""
        traffic = Traffic(firmware, self.board, nvm_spans(firmware, self.board, self.nvm))
        printed: list[str] = []
        observer = replace(self.observer, on_output=printed.append, on_trace=traffic.add, watch_writes=True)
        execution = execute(LoadedTarget(firmware, self.board), self.run, observer)
        execution.flush_console()
        outcome = execution.outcome
        if error := execution.error:
            raise FirmsightError(
                f"builds can be compared only if they run to the end. In the build '{policy}', {error}"
            )
        address, most = max(sorted(traffic.wear.items()), key=lambda item: item[1], default=(None, 0))
        counted = Build(
            policy=policy,
            guards=guards,
            reads=traffic.reads,
            writes=traffic.wear.total(),
            bytes_written=traffic.bytes_written,
            most_written_address=address,
            most_written_symbol=None if address is None else firmware.symbols.variable_at(address),
            most_writes=most,
            energy=round(traffic.reads + self.write_cost * traffic.wear.total(), 2),
            cycles=round(execution.profiler.calls.cycles),
            code_bytes=sum(section.size for section in firmware.sections if section.executable),
        )
        return counted, (self._comparable_result(outcome, firmware, execution.first_origin), "".join(printed))

    def _comparable_result(self, outcome: Outcome, firmware: Firmware, origin: int) -> int:
        """0 if r0 holds no result, or what may be a pointer, since that moves from build to build."""
        declared = prototype(firmware, origin)
        is_in_r0 = (
            outcome.stop is Stop.RETURNED
            and declared
            and declared.result not in (None, ValueType.FLOAT, ValueType.DOUBLE)
        )
        is_address = any(
            0 <= outcome.result - each.start < each.size for each in (self.board.code_memory, self.board.data_memory)
        )
        return outcome.result if outcome.stop is Stop.EXITED or (is_in_r0 and not is_address) else 0


def compare_policies(
    program: Paths, run: RunOptions, target: TargetOptions, options: SavingsOptions, observer: RunObserver
) -> Savings:
    """Build C files under each policy, and run each build. A run that faults or hits its limit is an error."""
    if target.base is not None:
        raise FirmsightError(f"{option('--base')} places a raw .bin image, and guards are added to C files.")
    nvm = options.nvm
    profile = options.profile
    model = options.model
    flags = as_flags(target.cflags)
    chip = with_overrides(load_board(target.board or core_named_by(flags), target.clock_mhz), target)
    trial = _Trial(chip, run, nvm, write_cost_of(options.memory, options.write_cost), observer)
    cycle = cycle_cost_of(options.memory, options.cycle_cost)
    counts = read_profile(Path(profile)) if profile else StoreProfile()
    warnings: list[str] = []
    verifier = Verifier(
        Policy.ALL, trial.write_cost, parse_nvm(nvm), Path(model) if model else None, counts, warnings.append
    )
    with tempfile.TemporaryDirectory(prefix="firmsight-") as scratch:
        named = named_symbols(run, chip.overrides, nvm)
        builder = Builder(as_paths(program), load_board(target.board), target.cc, flags, named, Path(scratch))
        original = builder.original.firmware
        first, expected = trial.of(Policy.NONE.value, 0, original)
        (observer.on_output or sys.stderr.write)(expected[1])
        if not profile:
            with_flags = replace(target, cc=None, cflags=builder.flags)
            measured, _ = count_stores(program, run, with_flags, nvm, PredictionOptions(), RunObserver())
            counts.add(map(vars, measured.stores), measured.sources or {})
        sections = [each.name for each in original.sections if each.name in nvm or each.name[1:] in nvm]
        builds = [first]
        for name, guards, firmware in _other_builds(builder, verifier, sections):
            counted, result = trial.of(name, guards, firmware)
            builds.append(replace(counted, same_result=result == expected))
    builds = [_with_net_energy(each, first, cycle) for each in builds]
    return Savings(
        program=builder.name,
        call=run.call,
        board=trial.board.name,
        compiler=builder.compiler.name,
        nvm=nvm,
        write_cost=trial.write_cost,
        cycle_cost=cycle.reads,
        cycle_cost_source=cycle.source,
        builds=tuple(builds),
        best=_best(builds),
        assumptions=(*builder.original.assumptions, *[_ALL_MEMORY] * (not nvm), *[_OWN_PROFILE] * (not profile)),
        warnings=(*dict.fromkeys(warnings), *_warnings(builds, builder)),
    )


def _other_builds(builder: Builder, verifier: Verifier, sections: Sequence[str]) -> Iterator[tuple[str, int, Firmware]]:
    """The name of each, and how many guards it has."""
    yield CLANG, 0, builder.build(lambda ir, _: Rewritten(ir.encode()), sections)
    reasons: list[str] = []
    verifier = replace(verifier, on_guard=lambda _, reason: reasons.append(reason))
    for policy in Policy:
        if policy is not Policy.NONE:
            reasons.clear()
            firmware = builder.build(replace(verifier, policy=policy).rewrite, sections)
            yield policy.value, len(reasons), firmware


def _with_net_energy(build: Build, original: Build, cycle: CycleCost) -> Build:
    added_cycles = build.cycles - original.cycles
    return replace(build, net_energy=round(build.energy + cycle.reads * added_cycles, 2))


def _best(builds: Sequence[Build]) -> str:
    """Guards get no credit for what the change of compiler saves. Among near equals, the fewest guards win."""
    unguarded = [each for each in builds if not each.guards and each.same_result]
    energy = min(each.energy for each in unguarded)
    net_energy = min(each.net_energy for each in unguarded)
    margin = _LEAST_SAVING * energy
    saving = [each for each in builds if each.guards and each.same_result and each.energy < energy - margin]
    paying = [each for each in saving if each.net_energy < net_energy - margin]
    if not paying:
        return Policy.NONE.value
    least = min(each.net_energy for each in paying)
    near = (each for each in paying if each.net_energy <= least + margin)
    return min(near, key=lambda each: (each.guards, each.policy != Policy.PREDICTED)).policy


def _warnings(builds: Sequence[Build], builder: Builder) -> list[str]:
    found = ["Nothing was written to that memory."] * (not builds[0].writes)
    if differing := [each.policy for each in builds if not each.same_result]:
        found.append(
            f"These builds returned or printed something else than {builder.compiler.name}'s: {', '.join(differing)}. "
            "The program may depend on its compiler, through undefined behaviour, addresses or timing."
        )
    found += builder.obstacles
    if builder.has_rewritten and (dropped := builder.clang.unhonoured(builder.flags)):
        found.append(f"Left out for files with guards, as clang cannot honour them: {' '.join(dropped)}")
    return found
