"""SVD files, measurements and sources as people have them."""

import json
import subprocess

import pytest
from conftest import EXAMPLES, FAULTS, GCC, need

from firmsight import FirmsightError, time_program
from firmsight.analysis.check.measurements import read_measurements
from firmsight.firmware.svd import read_svd
from firmsight.trace.hardware.steps import read_steps

pytestmark = pytest.mark.quick

NARROW = FAULTS / "narrow_registers.svd"


def element(tag, name, *members, derived_from=None, **values):
    origin = f' derivedFrom="{derived_from}"' if derived_from else ""
    inner = "".join(members)
    if group := {"peripheral": "registers", "register": "fields"}.get(tag):
        inner = f"<{group}>{inner}</{group}>"
    properties = "".join(f"<{key}>{value}</{key}>" for key, value in values.items())
    return f"<{tag}{origin}><name>{name}</name>{properties}{inner}</{tag}>"


def device(*peripherals):
    return f"<device><resetValue>0xFFFFFFFF</resetValue><peripherals>{''.join(peripherals)}</peripherals></device>"


DERIVED = device(
    element(
        "peripheral",
        "LATE",  # before what it is derived from
        element("register", "COPY", derived_from="B.CH.THIRD", addressOffset=0),
        element("cluster", "GROUP", derived_from="A.CH", addressOffset=0x10),
        element("cluster", "AGAIN", derived_from="GROUP", addressOffset=0x20),
        element(
            "register",
            "FLAGS",
            element("field", "MOVED", derived_from="A.CH.FIRST.MODE", bitOffset=8),
            element("field", "AGAIN", derived_from="MOVED", bitOffset=12),
            element("field", "PIN%s", dim=2, dimIncrement=1, bitOffset=0, bitWidth=1),
            addressOffset=0x30,
        ),
        baseAddress=0x4000_3000,
    ),
    element(
        "peripheral",
        "A",
        element(
            "cluster",
            "CH",
            element(
                "register",
                "FIRST",
                element("field", "MODE", bitRange="[3:1]"),
                addressOffset=0,
                size=16,
                resetValue=0x1234,
            ),
            element("register", "SECOND", derived_from="FIRST", addressOffset=2, resetValue=0x5678),
            element("register", "THIRD", derived_from="SECOND", addressOffset=4),
            addressOffset=0x40,
        ),
        element("register", "BYTE[%s]", dim=3, dimIncrement=1, addressOffset=0),
        element("register", "MORE[%s]", derived_from="BYTE[%s]", addressOffset=4, resetValue=7),
        element("register", "ONE", derived_from="BYTE[0]", addressOffset=8),
        element("register", "W%s", dim=2, dimIncrement=1, addressOffset=0x20, resetValue=1),
        element("register", "W%s", dim=2, dimIncrement=1, dimIndex="2-3", addressOffset=0x22, resetValue=2),
        element("register", "WIDE", addressOffset=0x10, size=64, resetValue=0x1111_2222_3333_4444),
        baseAddress=0x4000_1000,
        size=8,
    ),
    element(
        "peripheral",
        "B",
        element("register", "ONE", addressOffset=8, resetValue=9),
        derived_from="A",
        baseAddress=0x4000_2000,
    ),
)


@pytest.fixture(scope="module")
def narrow_registers(tmp_path_factory):
    need(GCC)
    image = tmp_path_factory.mktemp("svd") / "narrow.elf"
    flags = ["-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-O1", "-g", "-ffreestanding", "-nostdlib"]
    subprocess.run([GCC, *flags, "-T", "link.ld", "start.c", "narrow_registers.c", "-o", image], cwd=FAULTS, check=True)
    return image


def test_narrow_registers_have_their_reset_values_and_names(narrow_registers):
    profile = time_program(narrow_registers, svd=NARROW)
    assert profile.result == 0x0022_4433
    assert "PORT0.STATUS" in " ".join(profile.assumptions)


@pytest.mark.parametrize(
    ("registers", "result"),
    [
        ({"PORT0.STATUS": 5}, 0x0005_4433),
        ({"0x40001001": 5}, 0x0005_4433),
        ({"PORT0.CTRL": 5, "PORT2.STATUS": 6}, 0x0022_4433),  # their neighbours are not fixed with them
        ({"PORT0.CTRL": 5, "PORT0.STATUS": 6, "PORT2.COUNT": 0x789}, 0x0006_0789),
        ({"0x40001000": 0xAABB_CCDD}, 0x00CC_4433),
    ],
)
def test_a_narrow_register_is_fixed_alone(narrow_registers, registers, result):
    assert time_program(narrow_registers, svd=NARROW, registers=registers).result == result


def test_a_value_too_wide_for_its_register_is_refused(narrow_registers):
    with pytest.raises(FirmsightError, match="STATUS has 8 bits"):
        time_program(narrow_registers, svd=NARROW, registers={"PORT0.STATUS": 0x100})


def test_a_wait_on_a_narrow_register_names_its_own_field(firmware, write):
    ready = element("field", "READY", bitOffset=2, bitWidth=1)
    status = element("register", "STATUS", ready, addressOffset=1, size=8, resetValue=0)
    svd = write(device(element("peripheral", "UART", status, baseAddress=0x4000_1000)), ".svd")
    image = firmware("int main(void) { while (!(*(volatile char *)0x40001001 & 4)) {} return 1; }")
    assumptions = time_program(image, svd=svd).assumptions
    assert "main polls UART.STATUS: it was given 0x4 in the bits 0x4 (READY)." in assumptions


@pytest.mark.parametrize(
    ("address", "value"),
    [
        (0x4000_1000, 0x00FF_FFFF),  # the device's value, cut to the peripheral's size
        (0x4000_1004, 0x0007_0707),  # an array, from an array
        (0x4000_1008, 0xFF),  # one register, from an array
        (0x4000_1010, 0x3333_4444),
        (0x4000_1014, 0x1111_2222),
        (0x4000_1020, 0x0202_0101),  # two arrays of one name
        (0x4000_1040, 0x5678_1234),
        (0x4000_1044, 0x5678),  # by a chain of registers
        (0x4000_2008, 9),  # a derived peripheral's own register
        (0x4000_2040, 0x5678_1234),
        (0x4000_3000, 0x5678),  # by a path through a derived peripheral
        (0x4000_3010, 0x5678_1234),  # a cluster, by a path
        (0x4000_3020, 0x5678_1234),  # a chain of clusters
    ],
)
def test_derived_reset_values(write, address, value):
    assert read_svd(write(DERIVED, ".svd")).registers[address].reset_value == value


def test_derived_fields(write):
    registers = read_svd(write(DERIVED, ".svd")).named
    assert registers["LATE.COPY"].field_names(0b1000) == ["MODE"]
    names = [registers["LATE.FLAGS"].field_names(1 << bit) for bit in (0, 1, 2, 8, 10, 11, 14)]
    assert names == [["PIN0"], ["PIN1"], [], ["MOVED"], ["MOVED"], [], ["AGAIN"]]


@pytest.mark.parametrize(("origin", "message"), [("PORT2", "derived from itself"), ("PORT9", "PORT9, which is not")])
def test_a_derivation_that_leads_nowhere_is_refused(write, origin, message):
    with pytest.raises(FirmsightError, match=message):
        read_svd(write(NARROW.read_text().replace('From="PORT0"', f'From="{origin}"'), ".svd"))


@pytest.fixture
def rows(tmp_path):
    def read(*lines, separator=","):
        header = separator.join(["program", "cycles", "args", "note"])
        text = "\n".join([header, *lines]).replace("PROGRAM", str(EXAMPLES / "countdown.s"))
        (tmp_path / "runs.csv").write_text(text + "\n", encoding="utf-8")
        return read_measurements(tmp_path / "runs.csv")

    return read


@pytest.mark.parametrize(
    ("separator", "cell"),
    [
        *((",", f'"{each}"') for each in ("1,000", "buffer 12,345,678", "-1,000.5", "1,00,000", "1\u202f000")),
        *((";", each) for each in ("1,5", "1.000", "1,000", "1.000,5")),
    ],
)
def test_an_argument_that_can_be_read_in_two_ways_is_refused(rows, separator, cell):
    with pytest.raises(FirmsightError, match=r"line 2: args has .* two ways"):
        rows(separator.join(["PROGRAM", "5", cell]), separator=separator)


@pytest.mark.parametrize("cell", ["in 1 200 2.5", '"in, 1, 200, 2.5"', '"in,1 200,2.5"'])
def test_arguments_that_are_plain(rows, cell):
    assert list(rows(f"PROGRAM,5,{cell}")[0].run.args) == ["in", "1", "200", "2.5"]


@pytest.mark.parametrize(
    "lines",
    [
        ['PROGRAM,5,"1', "PROGRAM,6,2"],
        ['PROGRAM,5,1,"cold', "PROGRAM,6,2,warm"],
        ['PROGRAM,5,1,"cold', 'PROGRAM,6,2,"warm"'],
        ['PROGRAM,5,1,"cold', 'PROGRAM,6,2,warm"'],
        ['PROGRAM,5,1,"cold'],
    ],
)
def test_an_unclosed_quote_is_refused_at_its_line(rows, lines):
    with pytest.raises(FirmsightError, match=r"line 3: a quote .*not closed"):
        rows("PROGRAM,4,0", *lines)


def test_quotes_that_are_in_order_cost_no_row(rows):
    lines = ['PROGRAM,4,0,"two\nlines, ""quoted"""', '# a comment,"open', 'PROGRAM,5,1,a 5" wafer', "PROGRAM,6"]
    assert [each.cycles for each in rows(*lines)] == [4, 5, 6]


@pytest.mark.parametrize("last", ["b.c", '"b.c"', 'b.c"'])
def test_an_unclosed_quote_in_a_table_of_stores(write, last):
    need("pandas")
    from firmsight.lab.stores.table import load_table

    with pytest.raises(FirmsightError, match="quote"):
        load_table(write(f'executions,silent,Ozr,file\n5,1,0,"a.c\n6,2,1,{last}\n', ".csv"))


def test_a_tarmac_instruction_that_cannot_be_read_is_not_passed_over(write):
    trace = write("1 clk IT (1) 00008000 bf00 T\n4 clk IT (2) 00008002 bf00 T\n5 clk IT (3) 0000800\n", ".tarmac")
    with pytest.raises(FirmsightError, match=r"cannot be read: 5 clk IT \(3\)"):
        list(read_steps(trace, None, lambda _: True))


@pytest.mark.parametrize(
    ("comment", "encoding"), [("größe 温度 \U0001f321", "utf-8"), ("größe", "utf-8-sig"), ("größe", "cp1252")]
)
def test_sarif_counts_columns_in_characters(command, tmp_path, comment, encoding):
    line = f"/* {comment} */\tvolatile int v = 7; int main(void) {{ v = 7; return 0; }}\n"
    (tmp_path / "main.c").write_text(line, encoding=encoding)
    (run,) = json.loads(command("stores", tmp_path / "main.c", "--measure", "--format", "sarif").stdout)["runs"]
    assert run["columnKind"] == "unicodeCodePoints"
    regions = [each["locations"][0]["physicalLocation"]["region"] for each in run["results"]]
    assert regions == [{"startLine": 1, "startColumn": line.rindex("= 7") + 1}]
