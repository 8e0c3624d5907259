"""An array that is loaded into a variable has the values that the user gave, or is refused."""

import array

import numpy as np
import pytest

import firmsight
from firmsight.boards.catalogue import load_board
from firmsight.errors import FirmsightError
from firmsight.run.loading import buffers
from firmsight.toolchain.program import load_program

SOURCE = """
#include <stdint.h>
typedef int16_t q15;
volatile q15 samples[2][2];
extern float floats[]; float floats[4];
uint8_t bytes[8]; uint32_t words[2]; _Bool flags[2]; double doubles[2];
enum { OFF, ON } states[2];
struct { float re, im; } points[2];
struct { int32_t id; float value; } records[2];
union { uint32_t words[2]; uint8_t bytes[8]; } either;
int main(void) { static volatile int16_t inner[2]; return samples[0][1] * samples[1][0] + inner[0]; }
"""
RECORD = [("id", "<i4"), ("value", "<f4")]


@pytest.fixture(scope="module", params=[None, "zig"])
def program(request, tmp_path_factory):
    source = tmp_path_factory.mktemp("loads") / "program.c"
    source.write_text(SOURCE)
    return load_program(source, load_board(None), request.param, [], runs=True).firmware


def loaded(firmware, name, content):
    ((_, data),) = buffers(firmware, {name: content})
    return data.hex()


@pytest.mark.parametrize(
    ("name", "content", "memory"),
    [
        ("samples", np.array([1, -2]), "0100feff"),
        ("samples", np.array([1, -2], ">i2"), "0100feff"),
        ("samples", np.array([[1, 2], [3, 4]], np.int16).T, "0100030002000400"),
        ("samples", array.array("i", [1, -2]), "0100feff"),
        ("samples", memoryview(array.array("i", [1, -2])), "0100feff"),
        ("samples", b"\1\2\3", "010203"),
        ("floats", np.array([1.5, np.inf]), "0000c03f0000807f"),
        ("floats", np.array([2]), "00000040"),
        ("floats", np.array([1.5 + 2j]), "0000c03f00000040"),
        ("doubles", np.array([1.5], np.float32), "000000000000f83f"),
        ("bytes", np.array([1, 255]), "01ff"),
        ("flags", np.array([1, 0]), "0100"),
        ("states", np.array([1, 0]), "0100"),
        ("points", np.array([1.5, 2]), "0000c03f00000040"),
        ("records", np.array([(1, 2)], RECORD), "0100000000000040"),
        ("records", np.array([(1, 2)], np.dtype(RECORD).newbyteorder()), "0100000000000040"),
        ("either", np.array([1], np.uint32), "01000000"),
    ],
)
def test_values_are_kept(program, name, content, memory):
    assert loaded(program, name, content) == memory


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("samples", np.array([40000]), "holds int64, and 'samples' holds int16. The value 40000 at"),
        ("samples", np.array([40000], np.uint16), "40000 at .* from -32768 to 32767"),
        ("samples", np.array([1.0, 0.0]), "Give int16"),
        ("samples", np.array([1, 0], np.uint8), "Give int16"),
        ("words", np.array([-1], np.int32), "-1 at .* from 0 to 4294967295"),
        ("floats", np.array([0.1]), "0.1 at .* would be rounded.*astype.'float32'"),
        ("floats", np.array([1e300]), "300 at .* is too large"),
        ("doubles", np.array([2**53 + 1]), "9007199254740993 at .* would be rounded"),
        ("bytes", np.array([1, 2], np.int16), "Give uint8"),
        ("flags", np.array([2]), "2 at .* from 0 to 1"),
        ("floats", np.array([0.1j]), r"with \.view\('float64'\)\.astype\('float32'\)"),
        ("records", np.array([1, 2], np.int32), "Give records of 8 bytes"),
        ("records", np.array([(1, 2)], "i8,f8"), "Give records of 8 bytes"),
        ("samples", np.array(["1"]), "not numbers"),
        ("samples", [1, 2], "cannot load a list"),
        ("samples", np.arange(5), "has 10 bytes, and 'samples' holds only 8"),
    ],
)
def test_what_would_change_is_refused(program, name, content, advice):
    with pytest.raises(FirmsightError, match=advice):
        loaded(program, name, content)


@pytest.mark.parametrize(
    ("name", "content", "value"),
    [
        ("samples", np.array([1, 40000]), "40000 at [1]"),
        ("samples", np.array([[1, 2], [-40000, 3]]), "-40000 at [1, 0]"),
        ("samples", np.array([1, 0.5]), "0.5 at [1]"),
        ("samples", np.array([np.nan]), "nan at [0]"),
        ("bytes", np.array([1, 256], np.int16), "256 at [1]"),
        ("floats", np.array([0.1, 1e300]), "1e+300 at [1]"),
    ],
)
def test_no_conversion_is_advised_that_would_ruin_a_value(program, name, content, value):
    with pytest.raises(FirmsightError) as refusal:
        loaded(program, name, content)
    assert f"The value {value}" in str(refusal.value)
    assert "astype" not in str(refusal.value)


STRUCTS = """
#include <stdint.h>
struct pair { int16_t id; float gain; };
struct { uint8_t tag; struct pair pairs[2]; int16_t grid[2][2]; char name[4]; } nested = {
    1, {{2, 3}, {4, 5}}, {{6, 7}, {8, 9}}, "abc"};
struct { int32_t id; float gain; } cfg = {1, 2};
struct { float re, im; } point = {1, 2};
struct __attribute__((packed)) { uint8_t a; uint32_t b; } packed = {1, 2};
struct { uint8_t a, b; float c; } small = {1, 2, 3};
struct { float x; uint32_t low : 4, high : 12; int16_t y; } bits = {1, 2, 3, 4};
struct { int32_t kind; union { float f; uint8_t b; }; } tagged = {1, {2}};
struct { float _Complex z; void *next; } linked = {1, 0};
struct __attribute__((aligned(16))) { float x, y, z; } vectors[2] = {{1, 2, 3}};
float floats[4] = {1, 2, 3, 4};
int main(void) { return 0; }
"""
PAIR = np.dtype([("id", "i2"), ("gain", "f4")], align=True)


def nested_type(pair=PAIR, grid="i2"):
    return np.dtype([("tag", "u1"), ("pairs", pair, 2), ("grid", grid, (2, 2)), ("name", "S4")], align=True)


def record(dtype, *values):
    """With zeros for its padding, as a compiler has."""
    records = np.zeros(1, dtype)
    records[0] = values
    return records


@pytest.fixture(scope="module", params=[(None, "-gdwarf-5"), (None, "-gdwarf-2"), ("zig", "-gdwarf-4")])
def structs(request, tmp_path_factory):
    source = tmp_path_factory.mktemp("structs") / "program.c"
    source.write_text(STRUCTS)
    cc, flag = request.param
    return load_program(source, load_board(None), cc, [flag], runs=True).firmware


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("nested", record(nested_type(), 1, [(2, 3), (4, 5)], [[6, 7], [8, 9]], b"abc")),
        ("cfg", record([("number", "i4"), ("scale", "f4")], 1, 2)),
        ("packed", record("u1,u4", 1, 2)),
        ("small", record("u1,u1,u2,f4", 1, 2, 0, 3)),
        ("small", record("u1,u1,V2,f4", 1, 2, bytes(2), 3)),
        ("bits", record("f4,u2,i2", 1, 0x32, 4)),
        ("tagged", record([("kind", "i4"), ("f", "f4")], 1, 2)),
        ("linked", record("c8,u4", 1, 0)),
        ("vectors", np.array([1, 2, 3], "f4")),
        ("floats", np.array([(1, 2), (3, 4)], "f4,f4")),
    ],
)
def test_records_give_the_bytes_of_the_compilers_own_initialiser(structs, name, content):
    ((address, data),) = buffers(structs, {name: content})
    section = next(each for each in structs.sections if each.name == ".data")
    assert data == section.data[address - section.address :][: content.nbytes]


@pytest.mark.parametrize(
    ("name", "dtype", "cause"),
    [
        ("cfg", [("gain", "f4"), ("id", "i4")], "byte 0 a record has float32 gain, and the variable has int32 id"),
        ("point", [("im", "f4"), ("re", "f4")], "im at byte 0, and the variable has it at byte 4"),
        ("nested", nested_type(np.dtype([("gain", "f4"), ("id", "i2")], align=True)), r"int16 pairs\[0\].id"),
        ("nested", nested_type(grid="u2"), r"byte 20 a record has uint16 grid\[0\]"),
        ("packed", "u4,u1", "byte 0 a record has uint32"),
        ("small", np.dtype("u1,f4", align=True), "byte 1 a record has padding, and the variable has uint8 b"),
        ("small", "u1,u1,u2,f4", "byte 2 .* the variable has padding"),
        ("bits", "u2,i2,f4", "the variable has float32 x"),
        ("bits", "f4,u4", "the variable has int16 y"),
        ("tagged", "f4,i4", "the variable has int32 kind"),
        ("vectors", "f4,f4,f4", "a record has 12 bytes, and an element of the variable has 16"),
        ("floats", {"names": ["x"], "formats": ["f4"], "itemsize": 8}, "a record has 8 bytes"),
        ("vectors", ("f4", 3), "is not how 'vectors' is laid out"),
    ],
)
def test_another_layout_is_refused(structs, name, dtype, cause):
    with pytest.raises(FirmsightError, match=cause):
        loaded(structs, name, np.ones(2, dtype))


def test_a_static_variable_of_a_function(program):
    name = "inner.0" if program.symbols.get("inner.0") else "main.inner"
    assert loaded(program, name, np.array([1, 2])) == "01000200"


def test_a_npy_file_is_loaded_as_its_array(write, tmp_path):
    file = tmp_path / "samples.npy"
    np.save(file, np.array([[0, 6], [7, 0]]))
    assert firmsight.time_program(write(SOURCE), load={"samples": file}).result == 42
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(FirmsightError, match="is no whole array"):
        firmsight.time_program(write(SOURCE), load={"samples": file})
