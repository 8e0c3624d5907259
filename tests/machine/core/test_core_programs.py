"""The generated programs are fit to judge by: they repeat, ignore what RAM powers up with, and exercise much."""

import random

from conftest import GCC, need
from core_programs.cores import CORES
from core_programs.running import build, first_difference, qemu_log
from core_programs.survey import CFSR_BITS, EXCEPTIONS, LINES, SIGNS, survey

need(GCC, "qemu-system-arm")

CORE = CORES["cortex-m33"]  # it has every kind of step
SEEDS = (2, 6, 20)  # after a change to the generator, choose again with `python -m core_programs survey`


def test_a_log_does_not_depend_on_what_ram_held(tmp_path):
    image = build(CORE, 0, tmp_path)
    past_variables = 0x2000  # QEMU loads nothing over a section
    junk = tmp_path / "junk.bin"
    junk.write_bytes(random.Random(0).randbytes(CORE.ram_size - past_variables))
    loader = f"loader,file={junk},addr={CORE.ram_start + past_variables:#x},force-raw=on"
    assert first_difference(qemu_log(CORE, image), qemu_log(CORE, image, "-device", loader)) is None


def test_a_few_programs_raise_every_exception_and_every_kind_of_fault(tmp_path):
    seen = set()
    for seed in SEEDS:
        seen |= survey(qemu_log(CORE, build(CORE, seed, tmp_path))).keys()
    assert seen == {*EXCEPTIONS.values(), *CFSR_BITS.values(), *LINES.values(), *SIGNS, "IRQ", "tail chain"}
