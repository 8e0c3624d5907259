"""A chip implements only the upper bits of a priority. The rest read as zero."""

import pytest


# CMSIS gives __NVIC_PRIO_BITS as 4 for the STM32F4, and as 3 for the nRF52840.
@pytest.mark.parametrize(("board", "kept"), [("stm32f407", 0xF0), ("nrf52840", 0xE0), ("cortex-m4", 0xFF)])
@pytest.mark.parametrize("register", ["basepri", "basepri_max"])
def test_basepri_reads_back_with_the_implemented_bits(time_asm, board, kept, register):
    body = f"movs r0, #0xFF; msr basepri, r0; mrs r0, {register}; bx lr"
    assert time_asm(body, board=board).result == kept
