"""Of several names at one address, a report uses the one that the code was written under."""

import subprocess

import pytest
from conftest import FAULTS, GCC, need

import firmsight
from firmsight.firmware.elf import load_elf
from firmsight.firmware.roles import is_error_handler

pytestmark = pytest.mark.quick

ALIASES = "".join(f".weak {name}\n.thumb_set {name}, {{0}}\n" for name in ("ADC_IRQHandler", "NMI_Handler"))


def test_an_interrupt_with_no_handler_is_a_fault_of_the_default_handler(tmp_path):
    need(GCC)
    image = tmp_path / "program.elf"
    sources = [FAULTS / "start.c", FAULTS / "missing_handler.c"]
    flags = ["-mcpu=cortex-m4", "-O1", "-g", "-ffreestanding", "-nostdlib", "-T", FAULTS / "link.ld"]
    subprocess.run([GCC, *flags, *sources, "-o", image], check=True)
    profile = firmsight.time_program(image, board="stm32f407")
    assert profile.stop == "fault"
    assert "Default_Handler" in profile.error
    assert "ADC_IRQHandler" not in profile.error


@pytest.mark.parametrize(
    ("name", "declaration"),
    [
        ("spin_here", ".global {0}\n.type {0}, %function\n" + ALIASES),
        ("spin_here", ".type {0}, %function\n" + ALIASES),  # a static function
        ("spin_here", ".global {0}\n.size {0}, 2\n" + ALIASES),  # with no type, as in ST's start-up files
        ("Default_Handler", ALIASES),  # a bare label
        ("Default_Handler", ".weak {0}\n.type {0}, %function\n" + ALIASES),  # all are weak, as in Arm's
        ("DefaultHandler_", ".global {0}, ADC\n.type {0}, %function\n.thumb_set ADC, {0}\n"),  # all are strong
        ("weak_hook", ".weak {0}\n.type {0}, %function\n.global start\nstart:\nloop:\n"),  # labels only mark a place
    ],
)
def test_the_name_that_the_code_was_written_under_is_chosen(name, declaration, write, tmp_path):
    need(GCC)
    source = write(f".syntax unified\n.thumb\n.text\n{declaration.format(name)}{name}:\nb .\n", ".s")
    image = tmp_path / "program.elf"
    subprocess.run([GCC, "-mcpu=cortex-m4", "-nostdlib", "-Wl,-e0", source, "-o", image], check=True)
    symbols = load_elf(image).symbols
    assert symbols.label_at(symbols.require(name).address) == name


def test_default_handlers_are_known_by_their_usual_names():
    assert all(map(is_error_handler, ["IntDefaultHandler", "blocking_handler", "_unhandled_exception", "unused_isr"]))
    assert not any(map(is_error_handler, ["null_handler", "default_handler_init", "uart_nonblocking_isr"]))
