"""Loops that their code times, and data that the compiler chooses, are as in GCC's own build."""

import pytest
from conftest import M7, run_qemu
from test_same_program import M4, STORE, Compiled

DEVICE = """
#include <arm_acle.h>
#include <string.h>
typedef struct { volatile unsigned in, out, set, clear; } Port;
typedef struct { Port *port; int tries; } Handle;
#define PORT ((Port *)0x40000000)
volatile unsigned reg;
"""
PADDED = "struct s { char a; int b; unsigned crc; } saved, slots[2]; unsigned crc(const void *, int);\n"


@pytest.fixture
def compiled(write, tmp_path):
    return lambda text, level="-O2": Compiled(write(STORE + DEVICE + text), tmp_path, *M4, level, "-w")


@pytest.mark.parametrize(("body", "level"), [("(void)reg", "-O2"), ("reg = 0xAAAA", "-Os"), ("reg++", "-O0")])
def test_a_delay_that_touches_a_volatile_is_gccs(compiled, body, level):
    compiled(f"void delay(unsigned n) {{ while (n--) {body}; }}", level).assert_untouched("only waits")


TIMED = {
    "in a callee": "static void feed(Port *p) { p->out = 1; } void f(int n) { while (n--) feed(PORT); }",
    "bits out": "void f(int x) { for (int m = 128; m; m >>= 1) *(x & m ? &PORT->set : &PORT->clear) = 1; }",
    "bits in": "int f(void) { int x = 0; for (int i = 0; i < 8; i++) { reg = 1; x += x + PORT->in; } return x; }",
    "parallel bus": "void f(char *p, char *end) { for (; p != end; p++) { PORT->out = *p; PORT->set = 1; } }",
    "timeout": "int f(Handle *h) { for (int n = 99; !h->port->in;) if (!--n) return -1; return 0; }",
    "timeout in memory": "int f(Handle *h) { while (!h->port->in && h->tries--); return h->tries; }",
    "atomic flag": "int done; int f(int n) { while (!__atomic_load_n(&done, __ATOMIC_RELAXED) && --n); return n; }",
    "width of a pulse": "int f(void) { int n = 0; while (PORT->in) n++; return n; }",
    "endless blinking": "void f(void) { for (int n = 0;; n++) PORT->out = n >> 20; }",
    "barriers": "void f(int n) { while (n--) __sync_synchronize(); }",
    "nops with a result": 'int f(int n) { int i = 0; for (; i < n; i++) asm("nop"); return i; }',
}


@pytest.mark.parametrize("name", TIMED)
def test_a_counted_loop_that_only_touches_devices_is_gccs(compiled, name):
    compiled(TIMED[name]).assert_untouched("only waits")


ORDINARY = {
    "loops": """
        static void put(char c) { while (!PORT->in); PORT->out = c; }
        void send(char *p, int n) { for (int i = 0; i < n; i++) put(p[i]); }
        void receive(char *p, int n) { for (int i = 0; i < n; i++) p[i] = PORT->in; }
        void wipe(volatile char *p, int n) { for (int i = 0; i < n; i++) p[i] = 0; }
        int sum(int *p) { int s = 0; for (int i = 0; i < reg; i++) s += p[i]; return s; }
        volatile char ring[64]; void push(char *p, int n) { while (n--) ring[reg++ % 64] = *p++; }
        void ticks(int n) { while (n--) while (!PORT->in); }
        void run(void) { for (;;) if (reg) { reg = 0; kept++; } }""",
    "weak data that GCC does not fold": """
        __attribute__((weak)) const int unread = 1; __attribute__((weak)) int plain = 1;
        __attribute__((weak)) const volatile int port = 1; int f(void) { return plain + port; }""",
    "padding that is not read": PADDED + "void g(struct s *); void f(int a) { saved = (struct s){a, 2}; g(&saved); }",
    "padding that is cleared": PADDED
    + "int f(int a) { struct s x; memset(&x, 0, sizeof x); x.a = a; return crc(&x, sizeof x); }",
    "no padding": "struct t { int a, b; } x; int f(void *p) { x = (struct t){1, 2}; return memcmp(&x, p, 8); }",
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_code_is_still_guarded(compiled, name):
    compiled(ORDINARY[name]).assert_guarded()


READS_PADDING = {
    "in another file": "int f(int a) { saved = (struct s){a, 2, 3}; return crc(&saved, sizeof saved); }",
    "up to the checksum": "void f(struct s *p) { *p = (struct s){1, 2, 3}; p->crc = crc(p, 8); }",
    "of an element": "int f(int i) { slots[i] = (struct s){1, 2, 3}; return crc(&slots[i], sizeof *slots); }",
    "compared": "int f(int a) { struct s x = {a, 2, 3}; return memcmp(&x, &saved, sizeof x); }",
    "of a constant": "int f(void) { struct s x = {1, 2, 3}; return crc(&x, sizeof x); }",
    "in a loop": "void f(int n) { saved = (struct s){1, 2, 3}; for (char *p = (char *)&saved; n--;) kept += *p++; }",
}


@pytest.mark.parametrize("name", READS_PADDING)
def test_a_file_that_reads_the_padding_of_an_initialised_struct_is_gccs(compiled, name):
    compiled(PADDED + READS_PADDING[name]).assert_untouched("padding")


@pytest.mark.parametrize(
    "text",
    [
        "__attribute__((weak)) const int setting = 1; int main(void) { return setting; }",
        "#pragma weak setting\nconst int setting[] = {1}; int main(void) { return setting[0]; }",
        """struct s { char a; int b; } saved = {1, 1};
        __attribute__((noinline)) void save(char a) { saved = (struct s){a, 2}; }
        __attribute__((noinline)) int sum(char *p, int n) { int s = 0; while (n--) s += p[n]; return s; }
        int main(void) { __builtin_memset(&saved, 9, 8); save(1); return sum((char *)&saved, 8); }""",
    ],
)
def test_weak_constants_and_padding_give_gccs_result(write, tmp_path, link, text):
    result = Compiled(write(STORE + text), tmp_path, *M7, "-O2")
    strong = write("const int setting = 5;")
    assert run_qemu(link(result.ours, strong)).returncode == run_qemu(link(result.theirs, strong)).returncode


def test_a_loop_that_gcc_does_not_unroll_is_not_unrolled(compiled):
    result = compiled("void sample(int *p, int n) { while (n--) *p++ = PORT->in; }")
    assert [guard.function for guard in result.guards].count("sample") == 1
