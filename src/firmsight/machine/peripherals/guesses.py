"""Puts into words what the stand-in for the peripherals has assumed."""

from firmsight.machine.peripherals.polling import Reason
from firmsight.machine.peripherals.stand_in import Peripherals, Site
from firmsight.option_names import option_in_outcome

NOT_MODELLED = "Peripherals are not modelled: a register keeps what is written, and no wait for one takes time."
_MOST_NAMED = 8


def peripheral_assumptions(peripherals: Peripherals) -> list[str]:
    if not peripherals.accesses:
        return []
    guessed = [site for site in peripherals.sites.values() if site.reason]
    settings = [each for word in peripherals.fixed.values() for each in word.settings.items()]
    fixed = [f"{_name(peripherals, address)} is fixed at {value:#x}." for address, value in settings]
    guesses = dict.fromkeys(_guess(peripherals, site) for site in guessed)
    readers: dict[str, list[str]] = {}
    for address, site in peripherals.unwritten.items():
        readers.setdefault(site.function, []).append(_name(peripherals, address))
    first = "the SVD file's reset value, or else 0" if peripherals.chip.registers else "0"
    listed = "; ".join(f"{_some(names)} in {function}" for function, names in readers.items())
    return [NOT_MODELLED, *fixed, *guesses, *[f"Read before any write, and so {first}: {listed}."] * bool(readers)]


def last_read(peripherals: Peripherals, site: Site | None) -> str:
    """For a run that went wrong."""
    if site is None:
        return ""
    name = _name(peripherals, site.address)
    value = _part(peripherals, site.address, site.value)
    remedy = option_in_outcome("--register", "VALUE", key=name)
    return f" The last peripheral read was {name} = {value:#x}, in {site.function}: {remedy} gives it another value."


def _guess(peripherals: Peripherals, site: Site) -> str:
    name = _name(peripherals, site.address)
    if site.reason is Reason.COUNTER:
        return f"{site.function} waits for {name} to count up: it was made to jump ahead."
    address = site.address
    if site.mask and not _part(peripherals, address, site.mask):  # one read took in several registers
        lowest_bit = (site.mask & -site.mask).bit_length() - 1
        address = site.word + lowest_bit // 8
        name = _name(peripherals, address)
    register = peripherals.chip.register_at(address)
    bits = _part(peripherals, address, site.bits)
    mask = _part(peripherals, address, site.mask)
    names = register.field_names(mask) if register else []
    fields = f" ({_some(names)})" if names else ""
    verb = "polls" if site.reason is Reason.WAIT else "would fail its check of"
    return f"{site.function} {verb} {name}: it was given {bits:#x} in the bits {mask:#x}{fields}."


def _name(peripherals: Peripherals, address: int) -> str:
    register = peripherals.chip.register_at(address)
    return register.name if register else f"{address & ~3:#010x}"


def _part(peripherals: Peripherals, address: int, word_value: int) -> int:
    """The bits of a word that belong to the register at this address, at their places in that register."""
    register = peripherals.chip.register_at(address)
    if register is None:
        return word_value
    shift = 8 * (register.address - (address & ~3))
    value = word_value >> shift if shift >= 0 else word_value << -shift
    return value & (1 << 8 * register.size) - 1


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
