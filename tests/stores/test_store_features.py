"""Features against what the C plainly says, and the analyses against brute force and the compiler."""

import random
import re
from itertools import pairwise

import networkx as nx
import pytest
from conftest import need

from firmsight import predict_stores
from firmsight.lab.generator.mix import DEFAULT_MIX
from firmsight.lab.generator.program import generate
from firmsight.stores.dataflow.control_flow import ControlFlow
from firmsight.stores.features.catalogue import CATEGORIES, CODES, PAPER_CODES
from firmsight.stores.ir.load import ir_of_source
from firmsight.stores.ir.module import Block, Function, Value
from firmsight.stores.ir.parse import parse
from firmsight.toolchain.clang import clang_for

pytestmark = pytest.mark.quick

# A comment lists the features that the last store on its line must have, and with a minus those that it must not.
ANNOTATED = """
#include <stdlib.h>
#include <string.h>
typedef int quad __attribute__((vector_size(16)));
struct node { int count, mode; unsigned ready : 1, level : 3; struct node *next; short history[10]; };
struct node head = { .mode = 7 };
int table[64], total, limit = 5;
extern void use(void *);
extern int read_sensor(void);

void types(float *f, double *d, char *c, short *s, long long *l, _Bool *b, void **p, quad *v, int x, int n) {
    *f = 1.5f;                 // Vfp s32 FTP Ofp Pfp Mar Eze Scm Sl0 -Vin
    *d = x / 3.0;              // Vdb szN DIV ARG CST Odv
    *c = x >> 16;              // Vin sz8 SHF Osh Ocs Pin Rh2
    *s = x % 7 * 3;            // s16 REM MUL Oml -DIV
    *l = 0;                    // szN ZER Ozr -Oin -INT
    *b = x > 2;                // sz1 CMP Ocm Rb1 -sz8
    *p = 0;                    // Vpt NUL Ozr Ppt -ZER
    *p = (void *)use;          // FUN Ofn Hst Hzr -GLB
    *p = &table[x];            // GLB GEP Ogp Rad
    *v = (quad){x, x, x, x};   // Vvc Pvc VEC szX
    memset(c, x, n);           // Vby sz0 Bfl Oar
    memcpy(c, s, 100);         // Bcp B64 Old LD
}

void slices(int *p, int *q, int a, int b) {
    int sum = 0;
    for (int i = 0; i < a; i++)
        sum = (sum - q[i]) ^ read_sensor();
    p[0] = sum;                // PHI ZER SUB BIT LD CAL GEP ADD ARG Oph -MUL -SHF -CMP
    p[1] = b;                  // ARG Oar -PHI -LD -ADD -GEP
    p[2] = head.mode;          // LD GLB Old Cgl -ZER -INT
    p[3] = a ? 4 : 9;          // SEL Ose Aal -Azs
}

void loops(int *p, struct node *nodes, int *order, int n, int width) {
    for (int i = 0; i < n; i++) {
        p[i] = i;              // Sl1 Es1 Eaf Pay Sit Lct -Scm -Liv
        p[8 * i + 3] = 0;      // Es8 Eaf -Es1
        p[n - 2 * i] = n;      // Es2 Esd Liv
        p[order[i]] = 1;       // Eir Ron -Eaf
        total = n;             // Es0 Lbo Msc -Eaf
        nodes[i].mode = 2;     // EsN Pst Pay
        if (i & 1)
            p[3 * i] = 1;      // EsN Gn1 -Sit
        for (int j = 0; j < n; j++) {
            p[j * width] = 5;  // Sl2 Esv Eaf
            for (int k = 0; k < n; k += 4)
                p[k + j] = 6;  // Sl3 Es4
        }
    }
    while (n--)
        *p++ = 0;              // Sl1 Es1 Mar
    limit = 3;                 // Sl0 Scm Wid
}

void origins(struct node *given, int n) {
    int local[4];
    struct node *fresh = malloc(sizeof *fresh), *clear = calloc(1, sizeof *clear);
    local[n] = 1;              // Msk Pay Evr Hsk
    fresh->count = 0;          // Mhp Pst Hhp -Hsm
    clear->mode = 0;           // Mhp Hcl Hsm
    clear->count = 3;          // Hcl Hdf -Hsm
    given->next->count = 1;    // Mld -Mar
    given->next = malloc(8);   // Rnw Oca
    given->next->mode = 1;     // Mhp -Mld
    head.history[2] = 1;       // Msc Pst Pay Ecn Wi0
    head.mode = 7;             // Wis -Wi0
    *(n ? local : table) = 2;  // Msk Msc Mmx
    *(volatile int *)0x40000000 = 1; // Mdv Bvo
    use(local), use(fresh), use(clear);
}

void updates(struct node *node, int *p, int *q, int x) {
    node->count++;             // Oic Unv Udp ADD INT
    p[0] -= 2;                 // Odc Unv
    p[1] |= 4;                 // Uor Ucn -Unv
    p[2] &= x;                 // Uan -Ucn
    p[3] += x * *q;            // Upr -Uad
    p[4] += x;                 // Uad -Unv -Oic
    p[5] = x > p[5] ? x : p[5]; // Umx
    p[6] = p[6];               // Usm
    node->level = 0;           // Ubf Ub0
    int saved = p[7];
    use(p);
    p[7] = saved;              // Urs -Usm
    p[8] = q[8] + 1;           // Oic -Unv -Udp
}

void conditions(struct node *node, int x) {
    if (node->mode != x)
        node->mode = x;        // Gne Gn1 -Scm -Geq
    if (node->count == 0)
        node->count = 0;       // Geq Goz -Gne
    if (!x)
        abort();
    total = x;                 // Scm Gvn
    free(node->next);
    node->next = 0;            // Nfr Nrd
    if (x > 9)
        return;
    limit = 0;                 // -Scm
}

static void clear_node(struct node *node) { memset(node, 0, sizeof *node); }

static void set_mode(struct node *node, int mode) {
    node->mode = mode;         // Aza Aps F1m -Fex -Flp
    node->count = 0;           // Kas Kzr Tst Tct
}

static void tick(void) {
    total = 1;                 // Flp -F1m
}

int main(void) {
    struct node node;
    clear_node(&node);
    set_mode(&node, 0);
    node.history[1] = 0;       // Smn Hfl Hsm Hrm -Hln
    use(&node);
    node.history[2] = 0;       // Hsm Hln
    for (;;)
        tick();
}
"""


def annotations():
    """By the number of their line."""
    codes = {}
    for number, line in enumerate(ANNOTATED.split("\n"), start=1):
        _, _, comment = line.partition("// ")
        if comment:
            codes[number] = comment.split()
    return codes


EXPECTED = annotations()


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    source = tmp_path_factory.mktemp("features") / "annotated.c"
    source.write_text(ANNOTATED)
    return {store.line: set(store.features) for store in predict_stores(source).stores}


@pytest.mark.parametrize("line", EXPECTED)
def test_a_store_has_the_features_that_its_source_shows(found, line):
    required = {code for code in EXPECTED[line] if not code.startswith("-")}
    forbidden = {code.removeprefix("-") for code in EXPECTED[line] if code.startswith("-")}
    assert required | forbidden <= set(CODES)
    assert required - found[line] == set()
    assert forbidden & found[line] == set()


def test_the_papers_codes_are_all_there_and_no_two_differ_only_in_case():
    papers = """Vfp Vdb Vin Vpt sz0 sz1 sz8 s16 s32 szN ZER INT FTP NUL GLB FUN CN? ARG LD CAL CMP PHI SEL ADD SUB MUL
        DIV REM SHF BIT GEP Ozr Oin Oic Old Pin Pst Pay Pvc Msc Msk Mhp Smn Sl0 Sl1 Sl2 Sl3 Scm Es1 Es8 Eaf"""
    assert set(papers.split()) <= set(PAPER_CODES)
    code_count = sum(len(category) for category in CATEGORIES.values())
    assert len({code.lower() for code in CODES}) == code_count


def random_function(seed):
    chance = random.Random(seed)
    blocks = [Block(f"%{number}") for number in range(chance.randint(2, 9))]
    for block, following in pairwise(blocks):
        block.instructions = [Value("", "br")]
        block.successors = [following]
        other = chance.choice(blocks[1:])
        if other is not following:
            block.successors.append(other)
        for successor in block.successors:
            successor.predecessors.append(block)
    blocks[-1].instructions = [Value("", "ret")]
    return Function(name="f", is_internal=False, line_index=0, arguments=[], blocks=blocks)


@pytest.mark.parametrize("seed", range(100))
def test_dominance_and_post_dominance_equal_a_search_of_every_path(seed):
    function = random_function(seed)
    flow = ControlFlow(function)
    blocks = function.blocks
    graph = nx.DiGraph({block: block.successors for block in blocks})

    def is_on_every_path(block, start, end):
        return all(block in path for path in nx.all_simple_paths(graph, start, end))

    for one in blocks:
        for other in blocks:
            assert flow.dominates(one, other) == is_on_every_path(one, blocks[0], other)
            assert flow.post_dominates(one, other) == is_on_every_path(one, other, blocks[-1])


def random_type(chance, depth=0):
    if depth == 2 or chance.random() < 0.6:
        return chance.choice(["char", "short", "int", "long long", "float", "double", "long double", "void *"])
    members = ""
    for number in range(3):
        member_type = random_type(chance, depth + 1)
        dimension = chance.choice(["", "[3]"])
        members += f"{member_type} m{number}{dimension}; "
    attribute = chance.choice(["", "", "__attribute__((packed))"])
    return f"struct {attribute} {{ {members}}}"


@pytest.mark.parametrize("compiler", ["arm-none-eabi-gcc", "i686-linux-gnu-gcc", "x86_64-linux-gnu-gcc"])
def test_sizes_of_types_equal_the_compilers(write, compiler):
    chance = random.Random(0)
    text = "".join(f"{random_type(chance)} v{n}[2]; int size{n} = sizeof v{n};\n" for n in range(200))
    module = parse(ir_of_source(write(text), clang_for(compiler, [])))
    types = {address.name: address.pointee_type for address in module.variables}
    initialisers = {address.name: variable.initialiser for address, variable in module.variables.items()}
    for n in range(200):
        assert module.layout.of(types[f"@v{n}"]).size == int(initialisers[f"@size{n}"])


def instructions_of(llvm_module):
    for function in llvm_module.functions:
        for block in function.blocks:
            yield from block.instructions


def is_store(instruction):
    return instruction.opcode == "store" or re.search(r"call .*@llvm\.mem", str(instruction))


@pytest.mark.parametrize("level", ["-O0", "-Os", "-O3"])
@pytest.mark.seeds(2, 40)
def test_every_store_that_llvm_sees_is_listed(write, seed, level):
    need("llvmlite", "gcc")
    import llvmlite.binding as llvm

    source = write(generate(seed, DEFAULT_MIX))
    module = llvm.parse_assembly(ir_of_source(source, clang_for("gcc", [level])))
    stores = [instruction for instruction in instructions_of(module) if is_store(instruction)]
    assert stores
    assert len(predict_stores(source, cc="gcc", cflags=[level]).stores) == len(stores)
