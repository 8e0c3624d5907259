"""An origin says which code is meant, where an address cannot."""

_ADDRESS_BITS = 32
ADDRESS_SPACE = 1 << _ADDRESS_BITS
NO_IMAGE = (1 << 24) - 1  # of code that no file holds; in a request, of whatever code runs at the address


def origin_in(image: int, address: int) -> int:
    """An origin says which code is meant, where an address cannot: several pieces of code may run at one, in turn.

    It is the address that the code was linked for, with the number of its image above that. Image 0 is the program's
    own file, so there an origin is just an address. Each overlay is another image, and so is each further program.
    """
    return (image << _ADDRESS_BITS) + address


def image_of(origin: int) -> int:
    return origin >> _ADDRESS_BITS


def address_of(origin: int) -> int:
    return origin & (ADDRESS_SPACE - 1)
