"""Option bytes, OTP, UICR and CCFG, which a file programs along with the flash."""

import subprocess

import pytest
from conftest import GCC, need

from firmsight import time_program

pytestmark = pytest.mark.quick

PROGRAM = """
#define WORD(address) (*(volatile unsigned *)(address))
__attribute__((noinline)) void done(unsigned result) { for (;;) __asm__ volatile("" : : "r"(result)); }
void reset(void) { done(RESULT); }
__attribute__((section(".vectors"), used)) void *const vectors[] = {(void *)0x20002000, reset};
// It starts as a vector table does.
__attribute__((section(".options"), used)) void *const options[] = {(void *)0x20001000, done, (void *)0x5AA5};
"""


@pytest.fixture
def result_of(write):
    def run(expression, board, flash, options, suffix=".elf", **settings):
        need(GCC)
        elf = write("", ".elf")
        places = f"--section-start=.vectors={flash:#x},-Ttext={flash + 0x100:#x},--section-start=.options={options:#x}"
        flags = ["-mcpu=cortex-m0", "-O1", "-nostdlib", "-e0", f"-DRESULT={expression}", f"-Wl,{places}"]
        subprocess.run([GCC, *flags, write(PROGRAM), "-o", elf], check=True)
        subprocess.run(["arm-none-eabi-objcopy", "-O", "ihex", elf, elf.with_suffix(".hex")], check=True)
        listing = subprocess.run(["arm-none-eabi-nm", elf], capture_output=True, text=True).stdout
        done = next(line.split()[0] for line in listing.splitlines() if line.endswith(" done"))
        profile = time_program(elf.with_suffix(suffix), board=board, until=f"0x{done}", **settings)
        assert profile.stop == "until"
        return profile.result & 0xFFFF_FFFF

    return run


@pytest.mark.parametrize("suffix", [".elf", ".hex"])
@pytest.mark.parametrize(
    ("board", "flash", "stored_at", "read_at"),
    [
        ("stm32f030", 0x0800_0000, 0x1FFF_F800, 0x1FFF_F800),
        ("stm32f100", 0x0800_0000, 0x1FFF_F800, 0x1FFF_F800),
        ("stm32f103", 0x0800_0000, 0x1FFF_F800, 0x1FFF_F800),
        ("stm32f407", 0x0800_0000, 0x1FFF_C000, 0x1FFF_C000),
        ("stm32f407", 0x0800_0000, 0x1FFF_7800, 0x1FFF_7800),
        ("stm32h743", 0x0800_0000, 0x5200_201C, 0x5200_201C),
        ("nrf52840", 0, 0x1000_1080, 0x1000_1080),
        ("cc2652", 0, 0x5_7FA8, 0x5000_4FA8),
    ],
)
def test_firmware_reads_what_its_file_programs(result_of, board, flash, stored_at, read_at, suffix):
    assert result_of(f"WORD({read_at + 8})", board, flash, stored_at, suffix) == 0x5AA5


def test_a_uicr_starts_erased_and_keeps_what_firmware_programs(result_of):
    assert result_of("WORD(0x10001200)", "nrf52840", 0, 0x1000_1080) == 0xFFFF_FFFF
    assert result_of("(WORD(0x10001200)=18,WORD(0x10001200))", "nrf52840", 0, 0x1000_1080) == 18


@pytest.mark.parametrize("address", ["0x1FFF7A10", "0x1FFF7808"], ids=["unique ID", "OTP"])
def test_otp_and_the_factory_data_beside_it_can_still_be_given(result_of, address):
    assert result_of(f"WORD({address})", "stm32f407", 0x0800_0000, 0x1FFF_7800, registers={address: 77}) == 77


def test_a_uicr_keeps_what_was_programmed_over_a_reset(firmware):
    """Nordic's SystemInit does just this, on a chip that is new."""
    source = """#define PSELRESET (*(volatile unsigned *)0x10001200)
    void SystemInit(void) {
        if (PSELRESET >> 31 == 0) return;
        PSELRESET = 18;
        *(volatile unsigned *)0xE000ED0C = 0x05FA0004;
        for (;;) {}
    }
    int main(void) { return PSELRESET; }"""
    assert time_program(firmware(source), board="nrf52840").result == 18
