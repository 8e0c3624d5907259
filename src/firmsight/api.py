"""The public functions. Each imports what it needs when it is called, since the parts are slow to import."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import wraps
from os import PathLike
from typing import ParamSpec, TypeVar, get_type_hints

import firmsight
from firmsight.boards.catalogue import BoardName
from firmsight.option_names import OptionNames, naming_options
from firmsight.run.options import OPTIONS, RunOptions, TargetOptions, declared

FilePath = str | PathLike[str]
Parameters = ParamSpec("Parameters")
Arguments = TypeVar("Arguments")
Result = TypeVar("Result")
Options = TypeVar("Options", RunOptions, TargetOptions)


class ArgumentNames(OptionNames):
    def spell(self, flag: str, value: str | None, key: str | None) -> str:
        name = _ARGUMENTS.get(flag, flag.removeprefix("--").replace("-", "_"))
        if value is None:
            return f"`{name}`"
        if key is None:
            return f"{name}={value!r}"
        return f"{name}={{{key!r}: {value!r}}}"


_ARGUMENTS = {each.option.flag: each.name for each in OPTIONS} | {"--measure": "measure_stores"}
_NAMES = ArgumentNames()


@dataclass(frozen=True)
class _RunArguments(TargetOptions, RunOptions):
    program: FilePath | Sequence[FilePath]
    _: KW_ONLY
    model: FilePath | None = None
    on_output: Callable[[str], object] | None = None
    on_progress: Callable[[int], None] | None = None

    def only(self, group: type[Options]) -> Options:
        return group(**{each.name: getattr(self, each.name) for each in declared(group)})


@dataclass(frozen=True, kw_only=True)
class _StoresArguments(_RunArguments):
    nvm: Sequence[str] = ()
    junk: bool = False
    precision: float | None = None
    recall: float | None = None
    explain: bool = False
    compile_commands: FilePath | None = None


@dataclass(frozen=True, kw_only=True)
class _SavingsArguments(_RunArguments):
    nvm: Sequence[str] = ()
    memory: str | None = None
    write_cost: float | None = None
    cycle_cost: float | None = None
    profile: FilePath | None = None


def _takes(
    arguments: Callable[Parameters, Arguments],
) -> Callable[[Callable[[Arguments], Result]], Callable[Parameters, Result]]:
    """Give a function the fields of a dataclass as its parameters, for help() and for type checkers too."""

    def decorate(function: Callable[[Arguments], Result]) -> Callable[Parameters, Result]:
        types = get_type_hints(arguments)  # without the declarations
        parameters = [
            each.replace(annotation=types[each.name]) for each in inspect.signature(arguments).parameters.values()
        ]
        signature = inspect.signature(function).replace(parameters=parameters)

        @wraps(function)
        def public(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:  # the dataclass's own would name that
                raise TypeError(f"{function.__name__}() {error}") from None
            return function(arguments(*args, **kwargs))

        vars(public)["__signature__"] = signature
        public.__annotations__ = {each.name: each.annotation for each in parameters}
        public.__annotations__["return"] = signature.return_annotation
        return public

    return decorate


@naming_options(_NAMES)
@_takes(_RunArguments)
def time_program(given: _RunArguments) -> "firmsight.Profile":
    """Run one call of an ELF file, an image, or of C and assembly files, as `firmsight time` does.

    Bad input raises FirmsightError. A run that faults or hits its limit returns a Profile that is `partial`.
    What the program prints goes to `on_output`, or else to standard error. `on_progress` is told from
    time to time how many instructions have been counted.
    """
    from firmsight.analysis.profile.timing import time_run
    from firmsight.run.execution import RunObserver
    from firmsight.run.target import load_target

    run = given.only(RunOptions)
    target = load_target(given.program, run, given.only(TargetOptions), given.model)
    observer = RunObserver(on_output=given.on_output, on_progress=given.on_progress)
    return time_run(target, run, observer).profile


@naming_options(_NAMES, raises_outcomes=True)
def estimate_blocks(
    program: FilePath | Sequence[FilePath],
    *,
    function: str | None = None,
    board: BoardName | None = None,
    model: FilePath | None = None,
    explain: bool = False,
    cc: str | None = None,
    cflags: Sequence[str] = (),
) -> "firmsight.Estimates":
    """Predict each basic block and loop of an ELF, object, C or assembly file, as `firmsight blocks` does."""
    from firmsight.analysis.static.estimates import estimate

    estimates, _ = estimate(program, TargetOptions(board=board, cc=cc, cflags=cflags), model, function, explain)
    return estimates


def predict_cycles(
    blocks: Sequence[str | bytes | Sequence[str]], *, model: FilePath | None = None, board: BoardName | None = None
) -> list[float]:
    """The steady-state cycles of each basic block, when they run in this order.

    A block is Thumb machine code, a list of assembly lines, or assembly text with lines or semicolons.
    An unknown instruction draws a UserWarning.
    """
    from firmsight.analysis.static.sequences import cycles_in_order

    with naming_options(_NAMES):
        cycles, doubts = cycles_in_order(blocks, model, board)
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=2)
    return cycles


@naming_options(_NAMES)
def predict_stores(
    program: FilePath | Sequence[FilePath],
    *,
    model: FilePath | None = None,
    precision: float | None = None,
    recall: float | None = None,
    explain: bool = False,
    compile_commands: FilePath | None = None,
    cc: str | None = None,
    cflags: Sequence[str] = (),
    on_file: Callable[[str], object] | None = None,
) -> "firmsight.Stores":
    """Predict from C files, LLVM IR or a compile_commands.json, as `firmsight stores` does.

    A file that cannot be read is listed in `failures`. If none can, the first one's FirmsightError is raised.
    """
    from firmsight.analysis.stores.predicted import predict
    from firmsight.analysis.stores.result import PredictionOptions

    prediction = PredictionOptions(model, precision, recall, explain, compile_commands)
    return predict(program, TargetOptions(cc=cc, cflags=cflags), prediction, on_file)


@naming_options(_NAMES)
@_takes(_StoresArguments)
def measure_stores(given: _StoresArguments) -> "firmsight.Stores":
    """Run one call of an ELF file, or of C and assembly files, as `firmsight stores --measure` does.

    `model` is one of stores. The other arguments that `time_program` also has mean the same. A run that faults or
    hits its limit is `partial`. The heap and the stack start with junk, whatever `junk` says.
    """
    from firmsight.analysis.stores.measured import count_stores
    from firmsight.analysis.stores.result import PredictionOptions
    from firmsight.run.execution import RunObserver

    prediction = PredictionOptions(given.model, given.precision, given.recall, given.explain, given.compile_commands)
    observer = RunObserver(on_output=given.on_output, on_progress=given.on_progress)
    stores, _ = count_stores(
        given.program, given.only(RunOptions), given.only(TargetOptions), _listed(given.nvm), prediction, observer
    )
    return stores


@naming_options(_NAMES, raises_outcomes=True)
@_takes(_SavingsArguments)
def measure_savings(given: _SavingsArguments) -> "firmsight.Savings":
    """Build C files under each policy and run each build, as `firmsight savings` does.

    `model` is one of stores. The other arguments that `time_program` also has mean the same. A run that faults or
    hits its limit is an error.
    """
    from firmsight.analysis.stores.savings import SavingsOptions, compare_policies
    from firmsight.run.execution import RunObserver

    options = SavingsOptions(
        _listed(given.nvm), given.memory, given.write_cost, given.cycle_cost, given.profile, given.model
    )
    observer = RunObserver(on_output=given.on_output, on_progress=given.on_progress)
    return compare_policies(given.program, given.only(RunOptions), given.only(TargetOptions), options, observer)


@naming_options(_NAMES)
def check_measurements(
    measurements: FilePath,
    *,
    board: BoardName,
    model: FilePath | None = None,
    jobs: int | None = 1,
    on_progress: Callable[[int, int], None] | None = None,
) -> "firmsight.Check":
    """Run every row of a measurements file, as `firmsight check` does. A row that cannot be run is an error.

    `jobs` is a number of processes, or None for one on each core. `on_progress` is told the rows done, and their total.
    """
    from firmsight.analysis.check.accuracy import check

    return check(measurements, board, model, jobs, on_progress)


def _listed(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
