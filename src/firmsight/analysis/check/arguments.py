"""Settles what a spreadsheet's numbers mean as arguments, once the types of the function are known."""

import re
from contextlib import suppress

from firmsight.analysis.check.measurements import Measurement
from firmsight.errors import FirmsightError
from firmsight.firmware.debug.prototypes import Prototype, ValueType, prototype
from firmsight.firmware.program import Firmware

_WHOLE_WITH_POINT = re.compile(r"([+-]?\d+)\.(?!000$)0+")  # 1.000 may be a thousand
_FLOATS = (ValueType.FLOAT, ValueType.DOUBLE)


def settled_arguments(firmware: Firmware, measurement: Measurement) -> tuple[list[str], list[str]]:
    """The arguments to pass, and any warnings about them."""
    run = measurement.run
    arguments = [str(each) for each in run.args]
    spaced = measurement.spaced_number
    if run.entry is not None or not (spaced or any(map(_is_whole_float, arguments))):
        return arguments, []
    declared = prototype(firmware, firmware.symbols.require_function(run.call).origin)
    parameters = declared.parameters if declared else ()
    settled = []
    for index, text in enumerate(arguments):
        if index < len(parameters):
            settled.append(_as_declared(text, parameters[index]))
        elif _is_whole_float(text) and _has_untyped_arguments(declared):
            whole = int(float(text))
            raise FirmsightError(
                f"args has '{text}', and no debug data says whether {run.call} takes an integer or a float there. "
                f"Write {whole} for an integer, {whole}f for a float or {whole}d for a double."
            )
        else:
            settled.append(text)
    if not spaced:
        return settled, []
    advice = f"If it is one number, write {''.join(spaced.split())}"
    if _has_untyped_arguments(declared):
        doubt = f"'{spaced}' in args is passed as separate arguments, and no debug data says how many {run.call} takes."
        return settled, [f"{measurement.place}: {doubt} {advice}; if not, put a comma and a space between them."]
    if len(arguments) > len(parameters):
        raise FirmsightError(f"the space in '{spaced}' separates args, so {run.call} gets too many. {advice}.")
    return settled, []


def _has_untyped_arguments(declared: Prototype | None) -> bool:
    return declared is None or declared.is_variadic


def _is_whole_float(text: str) -> bool:
    """As pandas or a spreadsheet may write an integer: 10.0 or 1E+06."""
    with suppress(ValueError):
        return bool(re.search(r"[.eE]", text)) and float(text).is_integer()
    return False


def _as_declared(text: str, parameter: ValueType) -> str:
    whole = _WHOLE_WITH_POINT.fullmatch(text)
    return whole[1] if whole and parameter not in _FLOATS else text
