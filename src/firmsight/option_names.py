"""Lets a message name an option as the caller would give it: as a flag, a Python argument or a file's column.

In the source, an option always goes by its flag.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class OptionNames:
    """Those of the command line. Each other way into firmsight has a subclass."""

    def spell(self, flag: str, value: str | None, key: str | None) -> str:
        if value is None:
            return flag
        if key is None:
            return f"{flag} {value}"
        return f"{flag} {key}={value}"

    def offers(self, flag: str) -> bool:
        """Whether the caller can give this option at all."""
        return True


_FLAGS = OptionNames()
_in_errors = ContextVar("in_errors", default=_FLAGS)
_in_outcomes = ContextVar("in_outcomes", default=_FLAGS)


def option(flag: str, value: object = None, *, key: object = None) -> str:
    """For an error that is raised: `--until`, `--until step`, or with a key `--stub step=1`."""
    return _in_errors.get().spell(flag, _text(value), _text(key))


def option_in_outcome(flag: str, value: object = None, *, key: object = None) -> str:
    """The same, for the account of how a run ended."""
    return _in_outcomes.get().spell(flag, _text(value), _text(key))


def errors_name_flags() -> bool:
    """For the few sentences that need other words too."""
    return _in_errors.get() is _FLAGS


def outcomes_name_flags() -> bool:
    return _in_outcomes.get() is _FLAGS


def offers(flag: str) -> bool:
    return _in_errors.get().offers(flag)


def current_names() -> OptionNames:
    return _in_errors.get()


@contextmanager
def naming_options(names: OptionNames, raises_outcomes: bool = False) -> Iterator[None]:
    """An outcome is part of a result, which reads as its JSON does, unless the caller makes an error of it."""
    errors_before = _in_errors.set(names)
    outcomes_before = _in_outcomes.set(names if raises_outcomes else _FLAGS)
    try:
        yield
    finally:
        _in_errors.reset(errors_before)
        _in_outcomes.reset(outcomes_before)


def _text(value: object) -> str | None:
    return None if value is None else str(value)
