"""Damaged and oversized files get a result or one line, and never a traceback. `--thorough` tries thousands."""

import random
import re
import struct
import subprocess
import tracemalloc
import zlib

import pytest
from conftest import DATA, FIRMWARE, HARD_FLOAT

from firmsight import FirmsightError, time_program
from firmsight.report.profile import profile_json, profile_text

TRIES = 12
ODD_WORDS = (
    0,
    1,
    2,
    3,
    0x7FFF_FFFF,
    0x8000_0000,
    0xFFFF_FFFF,
    0xFFFF_FFF9,
    0xE000_E010,
    0x4000_0000,
    0x2200_0001,
    1 << 24,
)
ODD_TEXTS = (
    "",
    "0",
    "-1",
    "0x",
    "99999999999999999999",
    "1e400",
    "nan",
    "true",
    "[]",
    '""',
    "%s",
    "Z-A",
    "9-1",
    "é",
    '"\\u0000"',
    "\0",
)
SECTION_TABLE = 32  # where the ELF header points to it
SECTION_HEADER = 40  # its size


def survives(program, **options):
    try:
        profile = time_program(program, max_instructions=3000, on_output=len, **options)
    except FirmsightError as error:
        return "\n" not in str(error)
    return bool(profile_json(profile) and profile_text(profile, top=5))


def with_odd_words(content, rng, spans):
    damaged = bytearray(content)
    for _ in range(rng.choice((1, 1, 2, 8))):
        start, size = rng.choice(spans)
        word = rng.choice((rng.choice(ODD_WORDS), rng.getrandbits(32), rng.getrandbits(8), rng.randrange(len(content))))
        width = rng.choice((1, 2, 4, 4))
        at = start + rng.randrange(size) // width * width
        damaged[at : at + width] = word.to_bytes(4, "little")[:width]
    return damaged


def with_odd_text(text, rng, value):
    """Values are replaced or swapped, and lines dropped or repeated."""
    for _ in range(rng.choice((1, 2, 4))):
        found = list(re.finditer(value, text, re.M))
        start, end = rng.choice(found).span()
        text = text[:start] + rng.choice((rng.choice(ODD_TEXTS), rng.choice(found)[0])) + text[end:]
    lines = text.splitlines()
    at = rng.randrange(len(lines))
    lines[at : at + 1] = [lines[at]] * rng.choice((0, 1, 1, 1, 2))
    return "\n".join(lines)


def parts_of(elf):
    """The start and size of its headers, and of each section."""
    (table,) = struct.unpack_from("<I", elf, SECTION_TABLE)
    sections = [struct.unpack_from("<II", elf, at + 16) for at in range(table, len(elf), SECTION_HEADER)]
    return [
        (4, 144),
        *[(table, len(elf) - table)] * 3,
        *(each for each in sections if 0 < each[1] < len(elf) - each[0]),
    ]


@pytest.fixture
def scheduler(firmware):
    return firmware(FIRMWARE / "scheduler.c", *HARD_FLOAT)


@pytest.mark.seeds(3, 200)
def test_a_damaged_elf(scheduler, seed):
    rng = random.Random(seed)
    content = scheduler.read_bytes()
    for _ in range(TRIES):
        scheduler.write_bytes(with_odd_words(content, rng, parts_of(content)))
        assert survives(scheduler, call=rng.choice(("main", "main", "finish")))


@pytest.mark.seeds(3, 200)
def test_an_image_with_damaged_vectors_and_code(scheduler, seed):
    rng = random.Random(seed)
    image = scheduler.with_suffix(".bin")
    subprocess.run(["arm-none-eabi-objcopy", "-O", "binary", scheduler, image], check=True)
    content = image.read_bytes()
    for _ in range(TRIES):
        damaged = with_odd_words(content, rng, [(0, 64), *[(0, len(content))] * 4])
        image.write_bytes(damaged[: rng.choice((None, None, None, rng.randrange(len(content))))])
        assert survives(image, board=rng.choice((None, "cortex-m0", "cortex-m4", "cortex-m33")))


@pytest.fixture
def poller(firmware):
    return firmware(
        """FUNCTION int probe(void) { return REGISTER(0x40001000); }
        int main(void) { NVIC_ISER = 4; start_tick(100); while (!(REGISTER(0x40001004) & 8)) {} return probe(); }"""
    )


@pytest.mark.seeds(2, 100)
def test_a_damaged_svd_file(poller, write, seed):
    rng = random.Random(seed)
    text = (FIRMWARE / "chip.svd").read_text()
    for _ in range(TRIES):
        svd = write(with_odd_text(text, rng, r'(?<=>)[^<>\s]+(?=<)|(?<=From=")\w+'), ".svd")
        assert survives(poller, svd=svd, registers={"CLOCK.CONTROL": 1})


@pytest.mark.seeds(2, 100)
def test_a_damaged_board_file(poller, write, seed):
    rng = random.Random(seed)
    text = (FIRMWARE / "board-v1.toml").read_text()
    text = text.replace("chip.svd", (FIRMWARE / "chip.svd").as_posix())
    for _ in range(TRIES):
        assert survives(poller, board=write(with_odd_text(text, rng, r"(?<== )[^\s,{]+|^[\w.]+(?= =)"), ".toml"))


@pytest.mark.seeds(2, 100)
def test_a_damaged_file_of_benchmarks(command, poller, write, seed):
    rng = random.Random(seed)
    text = (DATA / "benchmarks-v1.toml").read_text()
    text = text.replace("src/*.c", poller.name).replace('cflags = ["-I.", "-Os"]', "").replace('"save"', '"main"')
    text = text.replace("args = [5]", "args = []").replace('nvm = ["saved"]', 'nvm = ["0x20000000+4K"]')
    for _ in range(TRIES):
        file = write(with_odd_text(text, rng, r"(?<== )[^\s,{]+|\w+(?= =)"), ".toml")
        assert command("budget", file, "--format", rng.choice(("text", "junit"))).returncode in (0, 1, 3)


@pytest.mark.seeds(2, 100)
def test_a_damaged_profile(command, write, seed):
    rng = random.Random(seed)
    text = (DATA / "profile-v1.json").read_text()
    for _ in range(TRIES):
        file = write(with_odd_text(text, rng, r'(?<=: )[^\s,]+|"\w+"(?=:)'), ".json")
        assert command("diff", file, DATA / "profile-v1.json", "--max-increase", "0").returncode in (0, 1, 3)


def test_a_register_past_the_address_space_is_left_out(poller, write):
    svd = write((FIRMWARE / "chip.svd").read_text().replace("0x40001000", "9" * 20), ".svd")
    with pytest.raises(FirmsightError, match="has no register"):
        time_program(poller, svd=svd, registers={"CLOCK.CONTROL": 1})


def test_start_up_that_never_ends_is_given_up_sooner_under_max_instructions(firmware):
    image = firmware("volatile int n; void SystemInit(void) { for (;;) n++; } FUNCTION void f(void) {} int main() {}")
    assert "after 20,000,000 instructions" in time_program(image, call="f", max_instructions=3000).warnings[0]


def refusal_in_little_memory(program, **options):
    tracemalloc.start()
    try:
        with pytest.raises(FirmsightError) as refused:
            time_program(program, **options)
        assert tracemalloc.get_traced_memory()[1] < 300 << 20
    finally:
        tracemalloc.stop()
    return str(refused.value)


@pytest.mark.parametrize("suffix", [".elf", ".bin", ".hex", ".svd", ".toml"])
def test_a_file_of_four_gigabytes_is_refused_unread(poller, write, suffix):
    with (huge := write("", suffix)).open("wb") as file:
        file.truncate(1 << 32)
    option = {".svd": "svd", ".toml": "board"}.get(suffix, "program")
    assert "the limit is" in refusal_in_little_memory(**{"program": poller, option: huge})


def test_debug_data_that_would_inflate_to_gigabytes(poller):
    subprocess.run(["arm-none-eabi-objcopy", "--compress-debug-sections=zlib-gabi", poller], check=True)
    content = bytearray(poller.read_bytes())
    header = re.search(rb"\x01\0\0\0....\x01\0\0\0" + re.escape(zlib.compress(b"")[:1]), content, re.S)
    struct.pack_into("<I", content, header.start() + 4, 3 << 30)
    poller.write_bytes(content)
    assert "which is the limit" in refusal_in_little_memory(poller)


def test_variables_of_a_gigabyte(firmware):
    image = firmware("char huge[1 << 30]; int main(void) { return huge[0]; }", "-Wl,--noinhibit-exec")
    assert "which is the limit" in refusal_in_little_memory(image)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<dim>4</dim>", "<dim>4000000000</dim>", "which is the limit"),
        (
            "<name>DMA%s</name>",
            "<name>DMA%s</name>" + "<cluster><addressOffset>0</addressOffset>" * 5000 + "</cluster>" * 5000,
            "damaged",
        ),
    ],
    ids=["array", "nesting"],
)
def test_a_small_svd_file_that_describes_too_much(poller, write, old, new, message):
    svd = write((FIRMWARE / "chip.svd").read_text().replace(old, new), ".svd")
    assert message in refusal_in_little_memory(poller, svd=svd)


def test_an_svd_file_whose_entities_would_fill_the_memory(poller, write):
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
    svd = write(f'<!DOCTYPE device [<!ENTITY e0 "text">{entities}]><device>&e10;</device>', ".svd")
    assert "is not XML" in refusal_in_little_memory(poller, svd=svd)
