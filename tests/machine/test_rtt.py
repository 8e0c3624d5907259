"""RTT output is drained and shown, as a debug probe would."""

import subprocess

import pytest
from conftest import FAULTS, GCC, printed

LINE = "a line that is longer than the buffer\n"

# Sets its control block up at run time, and keeps the ID out of flash, as SEGGER's library does.
LIBRARY = r"""
typedef struct { const char *name; char *bytes; uint32_t size; volatile uint32_t written, read; uint32_t flags; } Up;
struct { volatile char id[16]; int up_count, down_count; Up up[2]; } _SEGGER_RTT;
static char bytes[2][SIZE];

static FUNCTION void set_up(const char *name) {
    static const volatile char backwards[] = "TTR REGGES";
    _SEGGER_RTT.up_count = 2;
    for (int at = 0; at < 2; at++) {
        Up *up = &_SEGGER_RTT.up[at];
        up->name = name, up->bytes = bytes[at], up->size = SIZE;
    }
    for (int at = 0; at < 10; at++) _SEGGER_RTT.id[at] = backwards[9 - at];
}

static FUNCTION void put(int channel, const char *text, int blocks) {
    Up *up = &_SEGGER_RTT.up[channel];
    for (; *text; text++) {
        uint32_t next = (up->written + 1) % SIZE;
        while (next == up->read)
            if (!blocks) return;
        up->bytes[up->written] = *text;
        ASM("");
        up->written = next;
    }
}
#define LINE "a line that is longer than the buffer\n"
"""


@pytest.fixture
def program(firmware):
    def link_it(body, size=16):
        return firmware(f"{LIBRARY}\nint main(void) {{ {body} return 0; }}", f"-DSIZE={size}")

    return link_it


def cycles_in_put(profile):
    return next(row.cycles for row in profile.functions if row.name.startswith("put"))


def test_a_blocking_log_prints_its_line(tmp_path):
    image = tmp_path / "log.elf"
    flags = ["-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-O1", "-ffreestanding", "-nostdlib"]
    inputs = ["-T", FAULTS / "link.ld", FAULTS / "start.c", FAULTS / "blocking_log.c"]
    subprocess.run([GCC, *flags, *inputs, "-o", image], check=True)
    profile, text = printed(image, board="stm32f407")
    assert (text, profile.result) == (LINE, 1)


@pytest.mark.parametrize("blocks", [0, 1])
def test_nothing_is_lost_and_no_cycle_is_spent_waiting(program, blocks):
    body = f'set_up("Terminal"); for (int line = 0; line < 20; line++) put(0, LINE, {blocks});'
    small, text = printed(program(body, size=16))
    roomy, _ = printed(program(body, size=128))
    assert text == 20 * LINE
    assert cycles_in_put(small) == cycles_in_put(roomy)


@pytest.mark.parametrize(("suffix", "options"), [(".elf", ["--strip-all"]), (".bin", ["-O", "binary"])])
def test_the_block_is_found_without_its_symbol(program, tmp_path, suffix, options):
    bare = tmp_path / f"bare{suffix}"
    linked = program("set_up(0); put(0, LINE, 0); put(0, LINE, 1);")
    subprocess.run(["arm-none-eabi-objcopy", *options, linked, bare], check=True)
    assert printed(bare, board="cortex-m4")[1] == 2 * LINE


def test_output_keeps_its_order_with_semihosting(program):
    assert printed(program('set_up(0); put(0, "a", 1); show("b", 1); put(0, "c", 1);'))[1] == "ab 00000001\nc"


def test_only_text_is_shown_but_every_channel_is_drained(program):
    assert printed(program(r'set_up(0); put(1, LINE, 1); put(0, "a\xff" "1b", 1);'))[1] == "ab"
    assert printed(program('set_up("defmt"); put(0, LINE, 1); show("end", 0);'))[1] == "end 00000000\n"


@pytest.mark.parametrize(
    "damage",
    ["up[0].bytes = (char *)0x90000000", "up[0].size = 0", "up[0].read = 99", "up_count = -1", "id[0] = 0"],
)
def test_a_damaged_block_is_left_alone(program, damage):
    body = f"""
        set_up(0);
        _SEGGER_RTT.{damage};
        ASM("");
        uint32_t before = _SEGGER_RTT.up[0].read;
        _SEGGER_RTT.up[0].written = 5;
        show("moved", _SEGGER_RTT.up[0].read - before);
    """
    assert printed(program(body))[1] == "moved 00000000\n"


def test_the_read_offset_may_be_read_inside_an_it_block(program):
    body = """
        set_up(0);
        put(0, "ab", 1);
        uint32_t sum;
        __asm__ volatile("movs %0, #0; ite eq; ldreq %0, [%1]; addne %0, #64; b 1f; 1: adds %0, #16; adds %0, #32"
                         : "=&l"(sum) : "l"(&_SEGGER_RTT.up[0].read) : "cc", "memory");
        show("", sum);
    """
    assert printed(program(body))[1] == "ab 00000032\n"
