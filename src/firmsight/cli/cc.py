"""firmsight cc"""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from firmsight.analysis.garbage_collection import stop_collecting
from firmsight.cli import options
from firmsight.report.formatting import printable, source_location
from firmsight.stores.verify.policies import Policy

if TYPE_CHECKING:
    from firmsight.stores.ir.metadata import Location

SETTINGS = {"allow_interspersed_args": False}  # all that follows the compiler's name is the compiler's


def command(
    compiler: Annotated[str, typer.Argument(help="Your C compiler. If it is clang, it need not be installed.")],
    arguments: Annotated[list[str] | None, typer.Argument(help="Its arguments.")] = None,
    verify: Annotated[
        Policy | None, typer.Option(case_sensitive=False, help="Which stores get a guard. Default: predicted.")
    ] = None,
    profile: options.StoreProfile = None,
    model: options.StoreModel = None,
    nvm: options.Nvm = None,
    memory: options.Memory = None,
    write_cost: options.WriteCost = None,
    remarks: Annotated[bool, typer.Option("--remarks", help="Print a line for each guarded store.")] = False,
    instrument: Annotated[
        bool, typer.Option("--instrument", help="Guard nothing; have each store count its silent runs.")
    ] = False,
) -> None:
    """Go in front of a build's C compiler, and turn chosen stores into load, compare, store.

    As in: make CC="firmsight cc --nvm .mram arm-none-eabi-gcc". With --instrument, a program for this computer adds
    its counts to firmsight-counts.jsonl whenever it ends.
    """
    # A build starts this once for each file, and collecting garbage would take a fifth of that short life.
    stop_collecting()
    from firmsight.stores.compiler_wrapper import wrap_compiler

    if instrument:
        if any((verify, profile, model, nvm, memory, write_cost is not None, remarks)):
            raise typer.BadParameter(
                "it counts every store and guards none, so give it alone.", param_hint="--instrument"
            )
        from firmsight.stores.instrument import instrument as rewrite

        raise typer.Exit(wrap_compiler(compiler, arguments or [], rewrite, _warn))
    from firmsight.stores.verify.costs import write_cost_of
    from firmsight.stores.verify.nvm import names_missing_from, parse_nvm
    from firmsight.stores.verify.profile import read_profile
    from firmsight.stores.verify.verifier import Verifier
    from firmsight.toolchain.command_line import parse_command_line

    policy = _policy(verify, profile)
    cost = write_cost_of(memory, write_cost)
    places = parse_nvm(nvm or ())
    counts = read_profile(profile) if profile else None
    verifier = Verifier(policy, cost, places, model, counts, _warn, _remark if remarks else None)
    code = wrap_compiler(compiler, arguments or [], None if policy is Policy.NONE else verifier.rewrite, _warn)
    if code == 0 and places and (program := parse_command_line(arguments or []).linked_program):
        for name in names_missing_from(program, places):
            _warn(f"{program} has no section or variable '{name}', so that --nvm guards nothing.")
    raise typer.Exit(code)


def _policy(verify: Policy | None, profile: Path | None) -> Policy:
    policy = verify or (Policy.PROFILE if profile else Policy.PREDICTED)
    if policy is Policy.PROFILE and not profile:
        raise typer.BadParameter("--verify profile needs --profile FILE.")
    if policy is not Policy.PROFILE and profile:
        raise typer.BadParameter(f"--verify {policy} uses no profile. Leave out --verify or --profile.")
    return policy


def _warn(message: str) -> None:
    typer.echo(f"firmsight: warning: {printable(message)}", err=True)  # among a build's many lines, it says whose it is


@cache  # inlining and unrolling make copies of a store
def _remark(at: "Location", reason: str) -> None:
    where = f"{source_location(at.file, at.line)}:{at.column}".removesuffix(":0")
    typer.echo(printable(f"{where}: remark: guarded a store in {at.function}, {reason}"), err=True)
