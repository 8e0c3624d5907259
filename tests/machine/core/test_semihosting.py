"""Semihosting, against "Semihosting for AArch32 and AArch64" (ARM-software/abi-aa) and against QEMU."""

import pytest
from conftest import printed, run_qemu

pytestmark = pytest.mark.quick

REQUESTS = """
enum { OPEN = 1, CLOSE, WRITE = 5, READ, READC, ISERROR, ISTTY, SEEK, FLEN = 12, TMPNAM, REMOVE, RENAME };
enum { SYSTEM = 0x12, ERRNO, GET_CMDLINE = 0x15 };
static uint32_t block[4];
static char buffer[80] = "unchanged";

static FUNCTION uint32_t request(uint32_t operation, uint32_t first, uint32_t second, uint32_t third) {
    block[0] = first, block[1] = second, block[2] = third;
    register uint32_t r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = operation == ERRNO || operation == READC ? 0 : block;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}
#define ASK(operation, a, b, c) request(operation, (uint32_t)(a), (uint32_t)(b), (uint32_t)(c))
#define SHOW(...) show("=", ASK(__VA_ARGS__))
#define SHOW_ERRNO() SHOW(ERRNO, 0, 0, 0)
#define OPENED(name, mode) ASK(OPEN, name, mode, sizeof name - 1)
#define FEATURES ":semihosting-features"
"""
FAILED = 0xFFFF_FFFF
E2BIG = 7
EBADF = 9
EACCES = 13
EINVAL = 22
ESPIPE = 29


class NotInQemu(int):
    """QEMU 7.2 leaves errno alone when a read or a write fails. SYS_ERRNO lists both among the calls that set it."""


def lines(*values):
    return "".join(f"= {value:08x}\n" for value in values)


@pytest.fixture
def program(firmware):
    return lambda body: firmware(f"{REQUESTS}\nint main(void) {{ {body} return 0; }}")


@pytest.fixture
def check(program):
    """That firmsight and QEMU both print these values."""

    def check_it(body, *values):
        image = program(body)
        assert printed(image)[1] == lines(*values)
        theirs = run_qemu(image, "mps2-an386").stderr.splitlines(keepends=True)
        for line, value in zip(theirs, values, strict=True):
            assert line == lines(value) or isinstance(value, NotInQemu)

    return check_it


def test_only_a_negative_status_is_an_error(check):
    check("".join(f"SHOW(ISERROR, {status}, 0, 0);" for status in (0, 5, 2**31 - 1, -1, -22)), 0, 0, 0, 1, 1)


@pytest.mark.parametrize("handle", ["77", "0", "-1", "closed"])
def test_every_call_refuses_a_bad_handle(check, handle):
    calls = {"WRITE": 4, "READ": 4, "ISTTY": FAILED, "SEEK": FAILED, "FLEN": FAILED, "CLOSE": FAILED}
    body = 'SHOW_ERRNO(); uint32_t closed = OPENED(":tt", 4); SHOW(CLOSE, closed, 0, 0);'
    expected = [0, 0]
    for call, result in calls.items():
        body += f'OPENED(":tt", 12); SHOW_ERRNO(); SHOW({call}, {handle}, buffer, 4); SHOW_ERRNO();'
        errno = NotInQemu(EBADF) if call in ("WRITE", "READ") else EBADF
        expected += [EINVAL, result, errno]
    check(body, *expected)


def test_each_opening_of_the_features_has_its_own_position(check):
    body = """
        uint32_t first = OPENED(FEATURES, 0), second = OPENED(FEATURES, 1);
        SHOW(FLEN, first, 0, 0); SHOW(ISTTY, first, 0, 0); SHOW(SEEK, first, 4, 0);
        SHOW(READ, second, buffer, 2); show("=", buffer[1]);
        SHOW(READ, first, buffer, 8); show("=", buffer[0]);
        SHOW(CLOSE, first, 0, 0); SHOW(READ, second, buffer, 1); show("=", buffer[0]);
        SHOW(WRITE, second, buffer, 3); SHOW_ERRNO();
        SHOW(SEEK, second, 6, 0); SHOW_ERRNO();
        show("=", OPENED(FEATURES, 2)); SHOW_ERRNO();
    """
    check(body, 5, 0, 0, 0, ord("H"), 7, 3, 0, 0, ord("F"), 3, NotInQemu(EBADF), FAILED, EINVAL, FAILED, EACCES)


def test_the_command_line_is_a_string_with_its_length(check):
    body = """
        static char line[1024];
        line[0] = 'x';
        SHOW(GET_CMDLINE, line, sizeof line, 0);
        uint32_t length = 0;
        while (((volatile char *)line)[length]) length++;
        show("=", length == block[1] && line[0] != 'x');
        SHOW(GET_CMDLINE, line, 0, 0); SHOW_ERRNO();
    """
    check(body, 0, 1, FAILED, E2BIG)


def test_the_console_has_an_input_and_an_output(program):
    body = """
        uint32_t input = OPENED(":tt", 0), output = OPENED(":tt", 4), error = OPENED(":tt", 8);
        SHOW(READ, input, buffer, 4); SHOW(READC, 0, 0, 0); SHOW_ERRNO();
        SHOW(WRITE, input, buffer, 4); SHOW_ERRNO();
        SHOW(SEEK, output, 0, 0); SHOW_ERRNO();
        SHOW(CLOSE, output, 0, 0); SHOW(ISTTY, error, 0, 0); SHOW(WRITE, error, buffer, 2);
    """
    assert printed(program(body))[1] == lines(4, FAILED, 0, 4, EBADF, FAILED, ESPIPE, 0, 1) + "un" + lines(0)


def test_standard_output_and_error_need_no_opening(program):
    assert printed(program('ASK(WRITE, 1, "out ", 4); ASK(WRITE, 2, "err", 3);'))[1] == "out err"


def test_no_request_reaches_a_host_file(program, tmp_path):
    kept = tmp_path / "kept"
    kept.write_text("kept")
    body = f"""
        static const char name[] = "{kept}", command[] = "rm {kept}";
        show("=", OPENED(name, 4)); SHOW_ERRNO();
        SHOW(REMOVE, name, sizeof name - 1, 0);
        block[3] = sizeof name - 2; SHOW(RENAME, name, sizeof name - 1, name);
        SHOW(SYSTEM, command, sizeof command - 1, 0);
        SHOW(TMPNAM, buffer, 7, sizeof buffer); SHOW(TMPNAM, buffer, 7, 1);
    """
    assert printed(program(body))[1] == lines(FAILED, EACCES, FAILED, FAILED, FAILED, 0, FAILED)
    assert kept.read_text() == "kept"


def test_newlibs_start_up_code_is_told_where_the_stack_is(link, write):
    image = link(write('#include <stdio.h>\nint main(void) { printf("%d", 6 * 7); return 0; }'))
    profile, text = printed(image)
    assert text == run_qemu(image).stdout == "42"
    assert profile.call == "main"
    assert not profile.warnings
