"""Faults, resets and the other things that the core does, and how they are reported.

test_against_qemu.py mixes them at random. Here are those that QEMU cannot judge, and what users are told.
"""

import pytest
from conftest import FIRMWARE, by_name, printed, run_qemu

from firmsight import measure_stores, time_program

pytestmark = pytest.mark.quick

NOINLINE = "__attribute__((noinline))"
NO_INIT = '__attribute__((section(".noinit"))) volatile uint32_t'
WILD_READ = "REG(0x70000000)"
RESET = "AIRCR = 0x05FA0004; BARRIER(); for (;;) {}"
STEP_OVER = """
    volatile uint32_t cause;
    void step_over(uint32_t *frame) { cause = CFSR, CFSR = cause, frame[6] += 4; }
    __attribute__((naked)) void HardFault_Handler(void) { __asm("mov r0, sp; b step_over"); }
"""


@pytest.mark.parametrize(
    ("name", "value"),
    [("fp_context.c", 1_000_000), ("sev_on_pend.c", 0), ("divide_trap.c", 0x0200_0000), ("reset_request.c", 3)],
)
def test_main_returns_what_it_does_under_qemu(small_program, name, value):
    image = small_program(name)
    assert run_qemu(image, "netduinoplus2").stderr == f"{value:08x}\n"
    profile = time_program(image, board="stm32f407")
    assert (profile.stop, profile.result, profile.sleep_cycles) == ("returned", value, 0)


def test_a_stack_that_passes_its_limit_enters_the_handler_and_is_blamed(small_program):
    profile, output = printed(small_program("stack_limit.c", core="cortex-m33"))
    assert (output, profile.stop) == ("00100000\n", "fault")
    assert profile.error.startswith("descend (stack_limit.c:9,") and "past its limit" in profile.error


def test_the_m7_describes_its_caches(small_program):
    assert time_program(small_program("cache_geometry.c", core="cortex-m7"), board="stm32h743").result == 512
    selecting = small_program("uint32_t main(void) { REG(0xE000ED84) = 1; return CCSIDR; }", core="cortex-m7")
    assert time_program(selecting, board="stm32h743").result == 0xF01F_E009  # 2 ways of 256 lines of 32 bytes


@pytest.mark.parametrize(
    "handler",
    [
        "for (;;) {}",
        "for (;;) blinks++;",
        'for (;;) __asm("wfi");',
        '__asm("bkpt 0");',
        "finish(0);",
        f"blinks = {WILD_READ};",  # the core locks up
        "",  # it returns to the same fault
        RESET,
    ],
    ids=["spins", "blinks", "sleeps", "breaks", "exits", "faults", "retries", "resets"],
)
def test_a_fault_is_reported_by_cause_and_line_whatever_its_handler_does(small_program, handler):
    source = f"""volatile uint32_t blinks; void finish(uint32_t); void HardFault_Handler(void) {{ {handler} }}
        {NOINLINE} uint32_t bad(void) {{ return {WILD_READ} + 1; }}
        uint32_t main(void) {{ return bad() + 1; }}"""
    profile = time_program(small_program(source), board="stm32f407", max_instructions=100_000)
    assert profile.stop == "fault"
    assert profile.error.startswith("bad (program0.c:3,") and "read from 0x70000000" in profile.error
    assert profile.call_stack[:2] == ("bad", "main")


def test_a_fault_that_its_handler_deals_with_draws_a_warning(small_program):
    reading = '__asm volatile("ldr.w r0, [%0]" : : "r"(0x70000000) : "r0");'
    profile = time_program(
        small_program(f"{STEP_OVER} uint32_t main(void) {{ for (int i = 0; i < 500; i++) {reading} }}")
    )
    (warning,) = profile.warnings
    assert "read from 0x70000000" in warning and "HardFault_Handler dealt with it 500 times" in warning
    assert (profile.stop, profile.handlers[0].exception, profile.handlers[0].calls) == ("returned", "HardFault", 500)


def test_floats_fault_until_the_start_up_code_turns_the_fpu_on(small_program):
    source = "volatile float x = 2; uint32_t main(void) { CPACR = 0; BARRIER(); return x * x; }"
    assert "used the FPU while it was off" in time_program(small_program(source)).error


def test_a_handler_keeps_the_flags_of_the_simd_instructions(small_program):
    source = """void WWDG_IRQHandler(void) { __asm volatile("movs r0, #0; uadd8 r0, r0, r0" ::: "r0", "cc"); }
        uint32_t main(void) {
            uint32_t value = 0x80008000;
            NVIC_ISER = 1;
            __asm volatile("uadd8 %0, %0, %0; str %2, [%1]; dsb; isb; mrs %0, apsr"
                           : "+&r"(value) : "r"(&NVIC_ISPR), "r"(1) : "cc");
            return value >> 16 & 15;
        }"""
    assert time_program(small_program(source)).result == 0b1010


@pytest.mark.parametrize(
    ("before", "in_nmi", "after"), [("cpsid", "cpsid", 1), ("cpsie", "cpsid", 0), ("cpsid", "cpsie", 0)]
)
def test_an_nmi_can_clear_faultmask_but_neither_set_it_nor_lose_it(small_program, before, in_nmi, after):
    source = f"""void NMI_Handler(void) {{ __asm volatile("{in_nmi} f"); }}
        uint32_t main(void) {{
            uint32_t mask;
            __asm volatile("{before} f");
            ICSR = 1u << 31;
            BARRIER();
            __asm volatile("mrs %0, faultmask" : "=r"(mask));
            return mask;
        }}"""
    assert time_program(small_program(source)).result == after


def test_code_at_a_negative_priority_can_probe_for_memory(small_program):
    source = f"""uint32_t main(void) {{
        CCR |= 1 << 8;
        __asm volatile("cpsid f");
        {WILD_READ};
        return CFSR;
    }}"""
    assert time_program(small_program(source)).result == 0x8200  # PRECISERR and BFARVALID


@pytest.mark.parametrize("address", ["0x08000040", "0x08000100", "0x08004204"])
@pytest.mark.parametrize("board", ["cortex-m4", "stm32f407"])
def test_the_vector_table_may_lie_at_any_offset(small_program, address, board):
    source = "volatile uint32_t calls; void SVC_Handler(void) { calls++; }"
    source += ' uint32_t main(void) { __asm volatile("svc 0" ::: "memory"); return calls; }'
    assert time_program(small_program(source, f"-Wl,--defsym=flash={address}"), board=board).result == 1


def test_a_vtor_of_0_means_the_memory_that_the_chip_boots_from(small_program):
    source = "void SVC_Handler(void) {}"
    source += ' uint32_t main(void) { VTOR = 0; __asm volatile("svc 0" ::: "memory"); return 5; }'
    assert time_program(small_program(source), board="cortex-m4").result == 5


def test_a_reset_clears_the_core_and_the_peripherals_and_is_timed(small_program):
    source = f"""{NO_INIT} magic;
        void WWDG_IRQHandler(void) {{ {RESET} }}
        uint32_t main(void) {{
            if (magic == 0xB007) return NVIC_ISER | SYST_CSR | SHCSR | REG(0x40000000) | (ICSR & 0x1FF);
            magic = 0xB007, SYST_RVR = 9999, SYST_CSR = 5, SHCSR = 1 << 16, REG(0x40000000) = 1;
            NVIC_ISER = 1, NVIC_ISPR = 1;
            for (;;) BARRIER();
        }}"""
    profile = time_program(small_program(source))
    assert (profile.stop, profile.result, profile.tasks) == ("returned", 0, ())
    assert by_name(profile.functions)["main"].calls == 2 and by_name(profile.functions)["Reset_Handler"].calls == 1
    assert sum(each.self_cycles for each in profile.functions) == profile.cycles
    assert "reset the chip, last in WWDG_IRQHandler" in profile.warnings[0]


def test_resets_that_lead_nowhere_are_a_fault(small_program):
    image = small_program(f"void reboot(void) {{ {RESET} }} uint32_t main(void) {{ {RESET} }}")
    assert "keeps resetting the chip" in time_program(image).error
    assert "so the call never returns" in time_program(image, call="reboot").error


@pytest.mark.parametrize("wait", ["", 'SCR = 1 << 4; __asm volatile("wfe");'], ids=["polled", "asleep"])
def test_an_interrupt_turns_pending_though_it_is_disabled(small_program, wait):
    image = small_program(f"uint32_t main(void) {{ while (!(NVIC_ISPR & 1)) {{ {wait} }} return 1; }}")
    profile = time_program(image, interrupts={0: "100ms"}, clock_mhz=8)
    assert (profile.stop, profile.seconds) == ("returned", pytest.approx(0.1, rel=0.01))


def test_firmware_reads_its_own_flash_as_it_was_written(small_program):
    source = """__attribute__((naked)) void pause(void) { __asm("yield; bx lr"); }
        uint32_t main(void) {
            for (int turn = 0; turn < 1000; turn++) pause();
            return *(volatile uint16_t *)((uint32_t)pause & ~1);
        }"""
    assert time_program(small_program(source)).result == 0xBF10


def test_code_does_not_run_from_a_memory_for_data(small_program):
    source = "uint32_t main(void) { REG(0x10000000) = 0x47704770; return ((uint32_t (*)(void))0x10000001)() + 1; }"
    profile = time_program(small_program(source), board="stm32f407")
    assert "in ccm, from which stm32f407 cannot run code" in profile.error


@pytest.mark.parametrize(("board", "runs_at"), [("cortex-m4", 0x2000_4000), ("nrf52840", 0x0080_4000)])
def test_code_that_is_replaced_in_place_is_timed_as_it_now_is(small_program, board, runs_at):
    """Both bodies have the same size. The second has a division in place of a MUL, of 2 to 12 cycles."""
    source = f"""
        static const uint16_t quick[] = {{0xFB00, 0xF001, 0x4770}}, slow[] = {{0xFBB0, 0xF0F1, 0x4770}};
        {NOINLINE} uint32_t run(const uint16_t *code) {{
            for (int at = 0; at < 3; at++) ((volatile uint16_t *)0x20004000)[at] = code[at];
            BARRIER();
            uint32_t start = REG(0xE0001004), result = ((uint32_t (*)(uint32_t, uint32_t)){runs_at | 1})(1u << 31, 2);
            return result | (REG(0xE0001004) - start);
        }}
        uint32_t main(void) {{
            volatile uint32_t rounds = 3, first, second;
            while (rounds--) first = run(quick), second = run(slow);
            return second - first;
        }}"""
    profile = time_program(small_program(source, "-Wl,--defsym=flash=0"), board=board)
    assert profile.result >> 30 == 1  # the quotient, where the product was 0
    assert 8 <= profile.result & 0xFF <= 11


def test_writes_through_the_bit_band_count_for_the_variable(small_program):
    measured = measure_stores(small_program("bit_band_write.c"), board="stm32f407", nvm=[".bss"])
    assert (measured.regions[0].executions, measured.regions[0].silent) == (101, 100)


def test_writes_through_a_mirror_count_for_the_variable(small_program):
    source = """volatile uint32_t word;
        uint32_t main(void) { for (int turn = 0; turn < 11; turn++) REG((uint32_t)&word - 0x1F800000) = 5; }"""
    measured = measure_stores(small_program(source, "-Wl,--defsym=flash=0"), board="nrf52840", nvm=["word"])
    assert (measured.regions[0].executions, measured.regions[0].silent) == (11, 10)


def test_a_jump_into_ram_that_nothing_has_written_blames_the_caller(small_program):
    source = "uint32_t main(void) { return ((uint32_t (*)(void))0x20010001)() + 1; }"
    error = time_program(small_program(source), board="stm32f407").error
    assert error.startswith("main (") and "where there is no code" in error


def test_an_empty_vector_leads_to_the_hard_fault_handler(small_program):
    source = """void finish(uint32_t); void HardFault_Handler(void) { finish(CFSR); }
        uint32_t main(void) { NVIC_ISER = 2, NVIC_ISPR = 2; BARRIER(); return 0; }"""
    image = small_program(source)
    profile, output = printed(image)
    assert output == run_qemu(image, "netduinoplus2").stderr == "00020000\n"  # INVSTATE
    assert "IRQ 1 came during main" in profile.error


def test_the_m0_stays_privileged(firmware):
    """RTX sets CONTROL.nPRIV on every core."""
    image = firmware(
        'int main(void) { SET(control, 1); NVIC_ISER = 5; show("", GET(control) << 8 | NVIC_ISER); }', core="cortex-m0"
    )
    assert printed(image)[1] == run_qemu(image, "microbit").stderr == " 00000005\n"


def test_the_mpu_can_forbid_the_lazy_saving_of_floats(small_program):
    source = """volatile float x = 2;
        void finish(uint32_t);
        void MemManage_Handler(void) { finish(CFSR); }
        void SVC_Handler(void) {
            REG(0xE000ED9C) = REG(0xE000EF38) + 32 & ~31;  // a region in the room for the floats
            REG(0xE000EDA0) = 4 << 1 | 1, REG(0xE000ED94) = 5;
            BARRIER();
            x *= x;
        }
        uint32_t main(void) {
            SHCSR = 1 << 16, REG(0xE000ED1C) = 0x80000000, x *= x;
            __asm volatile("svc 0" ::: "memory");
        }"""
    image = small_program(source)
    assert printed(image)[1] == run_qemu(image, "netduinoplus2").stderr == "00000020\n"  # MLSPERR


@pytest.mark.parametrize("board", ["cortex-m4", "stm32f407"])
def test_a_call_through_a_null_pointer_is_an_invalid_state(small_program, board):
    source = """void finish(uint32_t); void HardFault_Handler(void) { finish(CFSR); }
        uint32_t (*volatile callback)(void);
        uint32_t main(void) { return callback() + 1; }"""
    image = small_program(source)
    assert printed(image, board=board)[1] == run_qemu(image, "netduinoplus2").stderr == "00020000\n"


def test_erased_flash_after_a_short_vector_table_is_no_handler(link, write):
    profile = time_program(link(write("int main(void) { return *(volatile int *)0x70000000; }")))
    assert profile.stop == "fault" and "read from 0x70000000" in profile.error


def test_a_handler_that_is_not_waited_for_is_not_said_never_to_return(small_program):
    source = f"""void HardFault_Handler(void) {{ for (int i = 0; i < 200000; i++) REG(0x40020014) ^= 1; {RESET} }}
        uint32_t main(void) {{ return {WILD_READ}; }}"""
    error = time_program(small_program(source), duration="1ms").error
    assert "had not returned when the run was stopped" in error and "--register 0x40020014" not in error


def test_tt_tells_what_the_mpu_allows(firmware):
    source = r"""
        static char buffer[64] __attribute__((aligned(32)));
        #define ASK(how, at) ({ uint32_t r; __asm__ volatile(how " %0, %1" : "=r"(r) : "r"(at)); r & 0xD00FF; })
        static void ask(const void *address) { show("tt", ASK("tt", address)), show("ttt", ASK("ttt", address)); }
        int main(void) {
            ask(buffer);
            for (uint32_t access = 0; access < 4; access++) {
                REGISTER(0xE000ED98) = 2;
                REGISTER(0xE000ED9C) = (uint32_t)buffer | access << 1, REGISTER(0xE000EDA0) = (uint32_t)buffer | 1;
                REGISTER(0xE000ED94) = 5;
                ASM("dsb; isb");
                ask(buffer), ask(buffer + 32);
            }
        }"""
    # QEMU's board has its Secure memory at these addresses.
    script = (FIRMWARE / "chip.ld").read_text().replace("= 0,", "= 0x10000000,").replace("0x20000000", "0x38000000")
    image = firmware(source, core="cortex-m33", script=script)
    expected = run_qemu(image, "mps2-an505").stderr
    assert printed(image)[1] == expected and "tt 00050002" in expected


def test_a_call_into_the_non_secure_state_is_refused_by_name(small_program):
    source = """void other(void) {}
        uint32_t main(void) { __asm volatile("blxns %0" : : "r"((uint32_t)other & ~1) : "lr"); return 0; }"""
    assert "TrustZone is not modelled" in time_program(small_program(source, "-mcmse", core="cortex-m33")).error


def test_factory_data_is_no_heap_and_no_wild_pointer(small_program):
    """Zephyr ends its flash with a section that is marked writable. Nordic's FICR lies 16 MB above."""
    source = """__attribute__((section(".last_section"), used)) uint32_t last = 0xE015E015;
        volatile uint32_t variable;
        uint32_t main(void) { return REG(0x00FFC400) | REG(0x1FFF7A10) | variable; }"""
    profile = time_program(small_program(source, "-Wl,--defsym=flash=0,--section-start=.last_section=0x6000"))
    assert (profile.stop, profile.result) == ("returned", 0)


# CMSIS gives __NVIC_PRIO_BITS as 4 for the STM32F4, and as 3 for the nRF52840.
@pytest.mark.parametrize(("board", "kept"), [("stm32f407", 0xF0), ("nrf52840", 0xE0), ("cortex-m4", 0xFF)])
@pytest.mark.parametrize("register", ["basepri", "basepri_max"])
def test_basepri_reads_back_with_the_implemented_bits(time_asm, board, kept, register):
    body = f"movs r0, #0xFF; msr basepri, r0; mrs r0, {register}; bx lr"
    assert time_asm(body, board=board).result == kept
