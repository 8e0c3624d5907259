"""firmsight cc"""

from pathlib import Path
from typing import Annotated

import typer

from firmsight.cli import guarding
from firmsight.cli.options import complain
from firmsight.report.plain import place, printable
from firmsight.stores.verify.policies import Policy

SETTINGS = {"allow_interspersed_args": False}  # all that follows the compiler's name is the compiler's


def command(
    compiler: Annotated[str, typer.Argument(help="Your C compiler. If it is clang, it need not be installed.")],
    arguments: Annotated[list[str] | None, typer.Argument(help="Its arguments.")] = None,
    verify: Annotated[
        Policy | None, typer.Option(case_sensitive=False, help="Which stores get a guard. Default: predicted.")
    ] = None,
    profile: guarding.Profile = None,
    model: guarding.Model = None,
    nvm: guarding.Nvm = None,
    memory: guarding.Memory = None,
    write_cost: guarding.WriteCost = None,
    remarks: Annotated[bool, typer.Option("--remarks", help="Print a line for each guarded store.")] = False,
    instrument: Annotated[
        bool, typer.Option("--instrument", help="Guard nothing; have each store count its silent runs.")
    ] = False,
) -> None:
    """Go in front of a build's C compiler, and turn chosen stores into load, compare, store.

    As in: make CC="firmsight cc --nvm .mram arm-none-eabi-gcc". With --instrument, a program for this computer adds
    its counts to firmsight-counts.jsonl whenever it ends.
    """
    from firmsight.stores.driver import drive

    if instrument:
        if any((verify, profile, model, nvm, memory, write_cost is not None, remarks)):
            raise typer.BadParameter(
                "it counts every store and guards none, so give it alone.", param_hint="--instrument"
            )
        from firmsight.stores.instrument import instrument as rewrite

        raise typer.Exit(drive(compiler, arguments or [], rewrite, _warn))
    from firmsight.stores.verify.memories import write_cost_of
    from firmsight.stores.verify.nvm import parse_nvm
    from firmsight.stores.verify.profile import read_profile
    from firmsight.stores.verify.verifier import Verifier

    policy = _policy(verify, profile)
    verifier = Verifier(
        policy,
        write_cost_of(memory, write_cost),
        parse_nvm(nvm or ()),
        model,
        read_profile(profile) if profile else None,
        _warn,
        (lambda at, why: _remark(f"{place(at.file, at.line)}:{at.column}", at.function, why)) if remarks else None,
    )
    raise typer.Exit(drive(compiler, arguments or [], None if policy is Policy.NONE else verifier.rewrite, _warn))


def _policy(verify: Policy | None, profile: Path | None) -> Policy:
    policy = verify or (Policy.PROFILE if profile else Policy.PREDICTED)
    if (policy is Policy.PROFILE) != bool(profile):
        raise typer.BadParameter("--verify profile and --profile FILE go together.")
    return policy


def _warn(message: str) -> None:
    complain("firmsight: warning", message)


def _remark(where: str, function: str, reason: str) -> None:
    typer.echo(printable(f"{where}: remark: guarded a store in {function}, {reason}"), err=True)
