"""The sizes of operands, for instructions whose time depends on them."""

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from firmsight.native import helper


@helper
def magnitude(word: int, is_signed: bool) -> int:
    return int((1 << 32) - np.int64(word) if is_signed and word >> 31 else np.int64(word))


@helper
def bit_length(word: int, is_signed: bool) -> int:
    return int(64 - leading_zeros(magnitude(word, is_signed)))
