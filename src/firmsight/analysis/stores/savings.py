"""What each policy of store-verify saves, counted on the final binary."""

import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from firmsight.analysis.stores.guarded_builds import GuardedBuilder
from firmsight.analysis.stores.measured import count_stores
from firmsight.analysis.stores.nvm import TrafficCounter
from firmsight.analysis.stores.result import FilePath, PredictionOptions
from firmsight.boards.board import Board
from firmsight.boards.catalogue import load_board
from firmsight.errors import FirmsightError
from firmsight.firmware.debug.prototypes import ValueType, prototype
from firmsight.firmware.program import Firmware
from firmsight.machine.outcome import Stop
from firmsight.option_names import option
from firmsight.run.execution import Execution, RunObserver
from firmsight.run.options import RunOptions, TargetOptions
from firmsight.run.start_up import execute
from firmsight.run.target import LoadedTarget, named_symbols, with_overrides
from firmsight.stores.translation_unit import Rewritten
from firmsight.stores.verify.costs import CycleCost, cycle_cost_of, write_cost_of
from firmsight.stores.verify.nvm import parse_nvm
from firmsight.stores.verify.policies import Policy
from firmsight.stores.verify.profile import StoreProfile, read_profile
from firmsight.stores.verify.verifier import Verifier
from firmsight.toolchain.clang import Clang
from firmsight.toolchain.compilers import core_named_by
from firmsight.toolchain.program import Paths, as_flags, as_paths

CLANG = "clang"  # the build that shows what the change of compiler does by itself

_LEAST_SAVING = 0.01  # of the memory's energy; any less counts as none
_NOT_IN_R0 = (None, ValueType.FLOAT, ValueType.DOUBLE)  # types of result
_OWN_PROFILE = "The profile was taken on this very run, which flatters it. --profile takes another."
_ALL_MEMORY = "All writable memory counts as non-volatile, the stack too. --nvm names a part."


@dataclass(frozen=True)
class SavingsOptions:
    nvm: tuple[str, ...]
    memory: str | None
    write_cost: float | None
    cycle_cost: float | None
    profile: FilePath | None
    model: FilePath | None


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
class _Behaviour:
    """What every build of a program must agree on."""

    result: int
    printed: str


@dataclass(frozen=True)
class _Experiment:
    """The run that is made of each build."""

    board: Board
    run: RunOptions
    nvm: Sequence[str]
    write_cost: float
    observer: RunObserver

    def measure(self, policy: str, guards: int, firmware: Firmware) -> tuple[Build, _Behaviour]:
        traffic = TrafficCounter(firmware, self.board, self.nvm)
        printed: list[str] = []
        observer = replace(self.observer, on_output=printed.append, on_trace=traffic.add, watch_writes=True)
        execution = execute(LoadedTarget(firmware, self.board), self.run, observer)
        execution.flush_console()
        if execution.error:
            raise FirmsightError(
                f"builds can be compared only if they run to the end. In the build '{policy}', {execution.error}"
            )
        writes = traffic.wear.total()
        build = Build(
            policy=policy,
            guards=guards,
            reads=traffic.reads,
            writes=writes,
            bytes_written=traffic.bytes_written,
            most_written_address=None,
            most_written_symbol=None,
            most_writes=0,
            energy=round(traffic.reads + self.write_cost * writes, 2),
            cycles=round(execution.profiler.calls.cycles),
            code_bytes=sum(section.size for section in firmware.sections if section.executable),
        )
        behaviour = _Behaviour(_comparable_result(execution, firmware), "".join(printed))
        return _with_wear(build, traffic.wear, firmware), behaviour


def compare_policies(
    program: Paths, run: RunOptions, target: TargetOptions, options: SavingsOptions, observer: RunObserver
) -> Savings:
    """Build C files under each policy, and run each build. A run that faults or hits its limit is an error."""
    if target.base is not None:
        raise FirmsightError(f"{option('--base')} places a raw .bin image, and guards are added to C files.")
    flags = as_flags(target.cflags)
    board = with_overrides(load_board(target.board or core_named_by(flags), target.clock_mhz), target)
    write_cost = write_cost_of(options.memory, options.write_cost)
    cycle_cost = cycle_cost_of(options.memory, options.cycle_cost)
    verifier_warnings: list[str] = []
    verifier = _verifier(options, write_cost, verifier_warnings.append)
    named = named_symbols(run, board.overrides, options.nvm)
    with tempfile.TemporaryDirectory(prefix="firmsight-") as scratch:
        builder = GuardedBuilder(as_paths(program), load_board(target.board), target.cc, flags, named, Path(scratch))
        experiment = _Experiment(board, run, options.nvm, write_cost, observer)
        original, expected = experiment.measure(Policy.NONE.value, 0, builder.original.firmware)
        on_output = observer.on_output or sys.stderr.write
        on_output(expected.printed)
        if not options.profile:
            as_built = replace(target, cc=None, cflags=builder.flags)
            verifier = replace(verifier, profile=_profile_of_run(program, run, as_built, options.nvm))
        builds = [original, *_measure_other_builds(builder, verifier, experiment, expected)]
    builds = [_with_net_energy(build, original, cycle_cost) for build in builds]
    return Savings(
        program=builder.name,
        call=run.call,
        board=board.name,
        compiler=builder.compiler.name,
        nvm=options.nvm,
        write_cost=write_cost,
        cycle_cost=cycle_cost.reads,
        cycle_cost_source=cycle_cost.source,
        builds=tuple(builds),
        best=_best_policy(builds),
        assumptions=(*builder.original.assumptions, *_assumptions(options)),
        warnings=(*dict.fromkeys(verifier_warnings), *_warnings(builds, builder)),
    )


def _verifier(options: SavingsOptions, write_cost: float, warn: Callable[[str], object]) -> Verifier:
    """Its policy is set for each build."""
    profile = None
    if options.profile:
        profile = read_profile(Path(options.profile))
    return Verifier(
        policy=Policy.ALL,
        write_cost=write_cost,
        nvm=parse_nvm(options.nvm),
        model_folder=Path(options.model) if options.model else None,
        profile=profile,
        warn=warn,
    )


def _profile_of_run(program: Paths, run: RunOptions, target: TargetOptions, nvm: tuple[str, ...]) -> StoreProfile:
    measured, _ = count_stores(program, run, target, nvm, PredictionOptions(), RunObserver())
    profile = StoreProfile()
    profile.add(map(vars, measured.stores), measured.sources or {})
    return profile


def _measure_other_builds(
    builder: GuardedBuilder, verifier: Verifier, experiment: _Experiment, expected: _Behaviour
) -> Iterator[Build]:
    """All but the user's own."""
    sections = _named_sections(builder.original.firmware, experiment.nvm)

    def measured(policy: str, guards: int, firmware: Firmware) -> Build:
        build, behaviour = experiment.measure(policy, guards, firmware)
        return replace(build, same_result=behaviour == expected)

    yield measured(CLANG, 0, builder.build(_unchanged, sections))
    for policy in Policy:
        if policy is not Policy.NONE:
            firmware, guards = _build_with_guards(builder, replace(verifier, policy=policy), sections)
            yield measured(policy.value, guards, firmware)


def _named_sections(firmware: Firmware, nvm: Sequence[str]) -> list[str]:
    """A name may leave out the section's dot."""
    return [section.name for section in firmware.sections if section.name in nvm or section.name[1:] in nvm]


def _unchanged(ir: str, _clang: Clang) -> Rewritten:
    return Rewritten(ir.encode())


def _build_with_guards(builder: GuardedBuilder, verifier: Verifier, sections: Sequence[str]) -> tuple[Firmware, int]:
    """Also how many it has."""
    guarded = []
    verifier = replace(verifier, on_guard=lambda location, _reason: guarded.append(location))
    firmware = builder.build(verifier.rewrite, sections)
    return firmware, len(guarded)


def _comparable_result(execution: Execution, firmware: Firmware) -> int:
    """0 if r0 holds no result, or what may be a pointer, since that moves from build to build."""
    outcome = execution.outcome
    if outcome.stop is Stop.EXITED:
        return outcome.result
    declared = prototype(firmware, execution.first_origin)
    if outcome.stop is not Stop.RETURNED or not declared or declared.result in _NOT_IN_R0:
        return 0
    board = execution.target.board
    for memory in (board.code_memory, board.data_memory):
        if memory.holds(outcome.result):
            return 0
    return outcome.result


def _with_wear(build: Build, wear: Counter[int], firmware: Firmware) -> Build:
    """Of words that are written equally often, the lowest is named."""
    if not wear:
        return build
    address = max(sorted(wear), key=lambda word: wear[word])
    return replace(
        build,
        most_written_address=address,
        most_written_symbol=firmware.symbols.variable_at(address),
        most_writes=wear[address],
    )


def _with_net_energy(build: Build, original: Build, cycle_cost: CycleCost) -> Build:
    added_cycles = build.cycles - original.cycles
    return replace(build, net_energy=round(build.energy + cycle_cost.reads * added_cycles, 2))


def _best_policy(builds: Sequence[Build]) -> str:
    """Guards get no credit for what the change of compiler saves. Among near equals, the fewest guards win."""
    sound = [build for build in builds if build.same_result]
    unguarded = [build for build in sound if not build.guards]
    energy = min(build.energy for build in unguarded)
    net_energy = min(build.net_energy for build in unguarded)
    margin = _LEAST_SAVING * energy
    saving = [build for build in sound if build.guards and build.energy < energy - margin]
    paying = [build for build in saving if build.net_energy < net_energy - margin]
    if not paying:
        return Policy.NONE.value
    least = min(build.net_energy for build in paying)
    near_equals = [build for build in paying if build.net_energy <= least + margin]
    best = min(near_equals, key=lambda build: (build.guards, build.policy != Policy.PREDICTED))
    return best.policy


def _assumptions(options: SavingsOptions) -> Iterator[str]:
    if not options.nvm:
        yield _ALL_MEMORY
    if not options.profile:
        yield _OWN_PROFILE


def _warnings(builds: Sequence[Build], builder: GuardedBuilder) -> Iterator[str]:
    original = builds[0]
    if not original.writes:
        yield "Nothing was written to that memory."
    differing = [build.policy for build in builds if not build.same_result]
    if differing:
        yield (
            f"These builds returned or printed something else than {builder.compiler.name}'s: {', '.join(differing)}. "
            "The program may depend on its compiler, through undefined behaviour, addresses or timing."
        )
    yield from builder.warnings()
