"""The kinds of step. Each is a function that draws one instruction to try, with what goes before and after it.

tests/data/core_programs/runtime.h explains the needs and the options.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from core_programs.cores import FPU, MAINLINE, V8

IRQS = (0, 1, 2, 3, 4, 5, 17, 31)
EVENT_IRQ = 30  # never enabled
PRIORITIES = (0x00, 0x01, 0x20, 0x40, 0x41, 0x50, 0x60, 0x80, 0x81, 0xA0, 0xC0, 0xE0, 0xFF)  # few, so that some tie
ARENA_BYTES = 2048
GRANULE = 32
ARENA_REGIONS = range(3, 8)  # of the MPU; the first three are for flash, RAM and the guard
GOOD_ADDRESS = "scratch + 2"


@dataclass(frozen=True)
class Step:
    instruction: str = "nop"  # with {c} where a condition may go
    r0: str = ""  # this and the next four are C
    r1: str = ""
    mended: str = ""  # with this in r1 it would not fault
    prepare: str = ""
    observe: str = ""
    before: str = ""  # this and the next are assembly
    after: str = ""
    needs: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    may_drop_privilege: bool = True
    may_keep_floats: bool = True
    must_pass_condition: bool = False  # whether an undefined instruction faults when it fails is IMPLEMENTATION DEFINED


@dataclass(frozen=True)
class Kind:
    draw: Callable
    weight: float
    feature: str | None


KINDS = {}


def kind(weight, feature=None):
    def register(draw):
        KINDS[draw.__name__] = Kind(draw, weight, feature)
        return draw

    return register


def write(register, value, **details):
    return Step("str{c} r0, [r1]", r0=value, r1=f"&{register}", **details)


def some_irqs(random, most):
    chosen = random.sample(IRQS, random.randint(1, most))
    return hex(sum(1 << irq for irq in chosen))


# ---- Interrupts


@kind(10)
def pend(random, core):
    return write("NVIC_ISPR", some_irqs(random, 3))


@kind(3, MAINLINE)
def trigger(random, core):
    return write("STIR", str(random.choice(IRQS)))


@kind(4)
def pend_system(random, core):
    bits = random.sample(["NMIPENDSET", "PENDSVSET", "PENDSTSET"], random.randint(1, 2))
    return write("ICSR", " | ".join(bits))


@kind(5)
def switch_task(random, core):
    return write("ICSR", "PENDSVSET")


@kind(1)
def unpend(random, core):
    if random.random() < 0.5:
        return write("ICSR", random.choice(["PENDSVCLR", "PENDSTCLR"]))
    return write("NVIC_ICPR", some_irqs(random, 4))


@kind(3)
def enable(random, core):
    if random.random() < 0.3:
        return write("NVIC_ICER", some_irqs(random, 2), observe="NVIC_ICER")
    return write("NVIC_ISER", some_irqs(random, 5), observe="NVIC_ISER")


def priority_fields(core):
    """Each configurable exception's register, and its byte there."""
    system = [11, 14, 15]
    if core.has(MAINLINE):
        system = [4, 5, 6, *system]
    fields = [(f"SHPR({number // 4})", number % 4) for number in system]
    return fields + [(f"NVIC_IPR({irq // 4})", irq % 4) for irq in IRQS]


def with_priority(random, register, byte):
    return f"({register} & ~(0xFFu << {8 * byte})) | {random.choice(PRIORITIES):#x}u << {8 * byte}"


@kind(5)
def priority(random, core):
    register, byte = random.choice(priority_fields(core))
    if core.has(MAINLINE) and random.random() < 0.5:
        value = hex(random.choice(PRIORITIES))
        return Step(f"strb{{c}} r0, [r1, #{byte}]", r0=value, r1=f"&{register}", observe=register)
    return write(register, with_priority(random, register, byte), observe=register)


@kind(1.5, MAINLINE)
def priority_group(random, core):
    key = random.choice(["VECTKEY", "VECTKEY", "VECTKEY", "0"])
    return write("AIRCR", f"{key} | {random.randrange(8)} << 8", observe="AIRCR & 0xFFFF0700")


@kind(5)
def supervisor_call(random, core):
    return Step(f"svc{{c}} {random.randrange(256)}", needs=("CAN_FAULT",))


@kind(1.5, MAINLINE)
def move_vectors(random, core):
    return write("VTOR", random.choice(["vectors", "other_vectors", "ram_vectors"]), observe="VTOR")


@kind(1, MAINLINE)
def exclusive(random, core):
    """An exception between the two makes the store fail."""
    return Step(
        random.choice(["svc{c} 0", "nop{c}"]),
        r1=GOOD_ADDRESS,
        before="ldrex r0, [r1]",
        after="strex r0, r2, [r1]",
        observe="hash_scratch()",
        needs=("CAN_FAULT",),
    )


# ---- Masks


@kind(3)
def primask(random, core):
    instruction = random.choice(["cpsid i", "cpsie i", "msr{c} primask, r0"])
    return Step(instruction, r0=str(random.randrange(2)))


@kind(3, MAINLINE)
def basepri(random, core):
    register = random.choice(["basepri", "basepri_max"])
    return Step(f"msr{{c}} {register}, r0", r0=hex(random.choice(PRIORITIES)))


@kind(2, MAINLINE)
def faultmask(random, core):
    # In NMI and HardFault the manuals ignore a write of it, and QEMU does not.
    instruction = random.choice(["cpsid f", "cpsie f", "msr{c} faultmask, r0"])
    return Step(instruction, r0=str(random.randrange(2)), needs=("CONFIGURABLE",))


@kind(6)
def unmask(random, core):
    others = "cpsid i; msr basepri, r0; cpsie f" if core.has(MAINLINE) else ""
    return Step("cpsie i", r0="0", before=others)


@kind(1)
def read_special(random, core):
    registers = ["primask", "ipsr", "xpsr", "msp"]
    if core.has(MAINLINE):
        registers += ["basepri", "basepri_max", "faultmask"]
    return Step(f"mrs{{c}} r0, {random.choice(registers)}")


# ---- Sleep. QEMU never sleeps in WFE, so these are the cases in which a core must not.


@kind(1.5)
def wait_for_event(random, core):
    no_event = "sev; wfe"
    by_pending = Step(
        "wfe",
        r0=f"1u << {EVENT_IRQ}",
        r1="&NVIC_ISPR",
        prepare=f"SCR = SEVONPEND; NVIC_ICPR = 1u << {EVENT_IRQ};",
        before=f"{no_event}; str r0, [r1]; dsb",
        may_drop_privilege=False,
    )
    by_return = Step("svc 0", before=no_event, after="wfe", needs=("CAN_FAULT",))
    return random.choice([by_pending, by_return])


@kind(1)
def wait_for_interrupt(random, core):
    return Step(
        "cpsie i",
        r0="PENDSTSET",
        r1="&ICSR",
        before="cpsid i; str r0, [r1]; dsb; wfi",
        needs=("IN_THREAD", "UNMASKED"),
        may_drop_privilege=False,
    )


# ---- Faults


@kind(2, MAINLINE)
def enable_faults(random, core):
    enables = random.choice([7, 7, random.randrange(8)])
    return write("SHCSR", f"(SHCSR & ~(7 << 16)) | {enables} << 16")


def with_traps(random):
    """USERSETMPEND, UNALIGN_TRP and DIV_0_TRP. A Cortex-M7 also has BP set, for good, which QEMU's has not."""
    return f"(CCR & 0x201) | {random.getrandbits(5) & 0x1A:#x}"


@kind(2, MAINLINE)
def traps(random, core):
    return write("CCR", with_traps(random), observe="CCR & 0x21A")


@kind(2)
def undefined(random, core):
    instruction = random.choice([".inst.n 0xde07 /* udf{c} */", ".inst.w 0xf7f0a007 /* udf{c}.w */"])
    return Step(instruction, needs=("CAN_FAULT",), must_pass_condition=True)


@kind(2, MAINLINE)
def divide(random, core):
    instruction = random.choice(["udiv{c} r0, r2, r1", "sdiv{c} r3, r2, r1"])
    return Step(instruction, r1=random.choice(["0", "0", "0", "5"]), mended="7", needs=("CAN_FAULT",))


def access(random, core, address, **details):
    """A load or a store of up to two words."""
    instructions = ["ldr{c} r0, [r1]", "str{c} r0, [r1]", "ldrh{c} r0, [r1]", "strh{c} r0, [r1]"]
    instructions += ["ldrb{c} r0, [r1]", "strb{c} r0, [r1]", "ldm{c} r1!, {{r2, r3}}", "stm{c} r1!, {{r2, r3}}"]
    if core.has(MAINLINE):
        instructions += ["ldrd{c} r2, r3, [r1]", "strd{c} r2, r3, [r1], #8", "ldr{c} r0, [r1], #4"]
        instructions += ["str{c} r0, [r1], #-4", "ldrt{c} r0, [r1]", "strt{c} r0, [r1]", "ldrex{c} r0, [r1]"]
    if core.has(FPU):
        instructions += ["vldr{c} s5, [r1]", "vstr{c} s5, [r1]", "vstmia{c} r1!, {{s2, s3}}"]
    instruction = random.choice(instructions)
    options = ("FLOATS",) if instruction.startswith("v") else ()
    return Step(instruction, r1=address, mended=GOOD_ADDRESS, options=options, **details)


@kind(4)
def unaligned(random, core):
    address = f"(char *)scratch + {random.choice([1, 2, 3, 4, 6, 9])}"
    return access(random, core, address, observe="hash_scratch()", needs=("CAN_FAULT",))


@kind(3)
def bus_error(random, core):
    address = f"UNMAPPED + {8 * random.randrange(512)}"
    return access(random, core, address, observe="hash_scratch()", needs=("CAN_FAULT",))


@kind(1, MAINLINE)
def system_space(random, core):
    """Only privileged code may reach it."""
    instruction = random.choice(["ldr{c} r0, [r1]", "ldrt{c} r0, [r1]"])
    register = random.choice(["VTOR", "NVIC_ISER", "MPU_CTRL"])
    return Step(instruction, r1=f"&{register}", mended=GOOD_ADDRESS, needs=("CAN_FAULT",))


@kind(3)
def bad_branch(random, core):
    without_thumb_bit = "(uint32_t)leaf & ~1"
    never_executable = "0xB0000001"
    target = random.choice([without_thumb_bit, "UNMAPPED + 1", never_executable])
    return Step("blx{c} r1", r1=target, mended="leaf", needs=("CAN_FAULT",))


def with_basic_frame(step, core):
    prepare = "drop_floats();" if core.has(FPU) else ""
    return replace(step, prepare=prepare, may_keep_floats=False)


@kind(1.5, MAINLINE)
def bad_return(random, core):
    wrong_mode = "8"
    reserved_value = "2"  # UNPREDICTABLE in Armv8-M
    flipped = wrong_mode
    if not core.has(V8):
        flipped = random.choice([wrong_mode, reserved_value])
    step = Step("svc 0", mended=flipped, needs=("CAN_FAULT", "ON_MSP"), options=("BREAKS_RETURN", "QUIET"))
    return with_basic_frame(step, core)


@kind(1, MAINLINE)
def bad_unstacking(random, core):
    step = Step("svc 0", needs=("CAN_FAULT", "ON_PSP"), options=("BREAKS_UNSTACKING", "QUIET"))
    return with_basic_frame(step, core)


def on_broken_stack(random, core, breaking, r1):
    """An SVC, or a SysTick, whose frame cannot be pushed."""
    step = Step("svc 0", r1=r1, before=breaking, needs=("ON_PSP", "UNMASKED"), options=("BREAKS_STACK", "QUIET"))
    if random.random() < 0.5:
        pend_systick = f"{breaking}; mov r0, #1 << 26; movw r1, #0xED04; movt r1, #0xE000"
        step = replace(step, instruction="str r0, [r1]", before=pend_systick, may_drop_privilege=False)
    return with_basic_frame(step, core)


@kind(2, MAINLINE)
def bad_stacking(random, core):
    top = f"{random.choice(['UNMAPPED', 'guard'])} + {random.choice([124, 128])}"
    return on_broken_stack(random, core, "mov sp, r1", top)


# ---- Stack limits


def limit_below_sp(register):
    return f"sub r2, sp, r1; bic r2, #7; msr {register}, r2"


@kind(3, V8)
def stack_limit(random, core):
    """There is room for a frame, but perhaps not for what the instruction takes."""
    register, stack = random.choice([("msplim", "ON_MSP"), ("psplim", "ON_PSP")])
    instructions = ["sub{c} sp, #16", "sub{c} sp, #256", "push{c} {{r0-r12, lr}}", "str{c} r0, [sp, #-128]!"]
    step = Step(
        random.choice([*instructions, "mov{c} sp, r3", "push{c} {{r0, r1}}"]),
        r1="40",
        before=f"{limit_below_sp(register)}; sub r3, r2, #8",
        after=f"mov r6, #0; msr {register}, r6",
        needs=("CAN_FAULT", stack),
        may_drop_privilege=False,
    )
    return with_basic_frame(step, core)


@kind(1, V8)
def stacking_limit(random, core):
    step = on_broken_stack(random, core, limit_below_sp("psplim"), str(random.choice([0, 8, 16, 40])))
    return replace(step, may_drop_privilege=False)


# ---- The MPU


def pmsav7_region(base, size, permissions, never_executes, disabled_subregions=0):
    normal_memory = 1 << 17
    attributes = never_executes << 28 | permissions << 24 | normal_memory | disabled_subregions << 8
    return base, hex(attributes | (size.bit_length() - 2) << 1 | 1)


def pmsav8_region(base, size, permissions, never_executes):
    return f"{base} + {permissions << 1 | never_executes}", f"{base} + {size - GRANULE} + 1"


def fixed_regions(core):
    """Flash and RAM for everyone, and a guard that nobody may write."""
    if core.has(V8):
        region = pmsav8_region
        read_only = 3
        read_write = 1
    else:
        region = pmsav7_region
        read_only = 6
        read_write = 3
    return [
        region("(uint32_t)flash_start", 0x4_0000, read_only, False),
        region("(uint32_t)ram_start", 0x4000, read_write, True),
        region("(uint32_t)guard", 256, read_only, True),
    ]


def arena_region(random, core):
    never_executes = random.random() < 0.4
    if core.has(V8):
        size = GRANULE * random.randint(1, 24)
        base = f"(uint32_t)arena + {random.randrange(0, ARENA_BYTES - size + 1, GRANULE)}"
        return pmsav8_region(base, size, random.randrange(4), never_executes)
    size = random.choice([32, 128, 256, 512, 1024, 1024, 2048])
    base = f"(uint32_t)arena + {random.randrange(0, ARENA_BYTES, size)}"
    disabled_subregions = 0
    if size >= 256:
        disabled_subregions = random.getrandbits(8) & random.getrandbits(8)
    return pmsav7_region(base, size, random.choice([0, 1, 2, 3, 3, 5, 6, 7]), never_executes, disabled_subregions)


def mpu_setting(random):
    """Off, or on with any of HFNMIENA and PRIVDEFENA."""
    return str(random.choice([0, 1, 3, 5, 5, 7]))


@kind(2, MAINLINE)
def mpu_control(random, core):
    return write("MPU_CTRL", mpu_setting(random), observe="MPU_CTRL")


@kind(2, MAINLINE)
def mpu_region(random, core):
    number = random.choice(ARENA_REGIONS)
    base, attributes = arena_region(random, core)
    if core.has(V8) or random.random() < 0.5:
        prepare = f"set_region({number}, {base}, 0);"
    else:
        prepare = f"set_region({number}, 0, 0); MPU_RNR = 0; MPU_RBAR = ({base}) | 16 | {number};"  # with VALID
    return write("MPU_RASR", attributes, prepare=prepare, observe="MPU_RBAR ^ MPU_RASR")


# QEMU applies the verdict on a disabled subregion to its whole page, until a write to the MPU makes it forget.
FORGET_VERDICTS = "MPU_CTRL = MPU_CTRL;"


@kind(7, MAINLINE)
def mpu_access(random, core):
    granule = random.randrange(0, ARENA_BYTES, GRANULE)
    address = f"arena + {granule + random.choice([8, 16, 24])}"
    observe = f"hash_arena({granule}) ^ hash_scratch()"
    return access(random, core, address, prepare=FORGET_VERDICTS, observe=observe, needs=("CAN_TRY_ARENA",))


@kind(2, MAINLINE)
def mpu_fetch(random, core):
    target = f"arena + {random.randrange(0, ARENA_BYTES, GRANULE)} + 1"
    return Step("blx{c} r1", r1=target, mended="leaf", prepare=FORGET_VERDICTS, needs=("CAN_TRY_ARENA",))


# ---- Floats. Any step may also have floats live across it.


def float_stacking_bits(random):
    return random.choice(["ASPEN | LSPEN", "ASPEN | LSPEN", "ASPEN", "LSPEN", "0"])


@kind(2, FPU)
def float_stacking(random, core):
    prepare = f"set_float_stacking({float_stacking_bits(random)});"
    return Step(prepare=prepare, observe="FPCCR >> 30", needs=("IN_THREAD",), may_keep_floats=False)


@kind(1, FPU)
def float_defaults(random, core):
    return write("FPDSCR", f"{random.getrandbits(5)} << 22", observe="FPDSCR")


@kind(2, FPU)
def end_float_context(random, core):
    return with_basic_frame(Step(), core)


@kind(2, FPU)
def no_coprocessor(random, core):
    # Floats that wait to be stacked may be an unprivileged thread's, and would be lost.
    denied_or_privileged = random.choice(["0", "FPCCR & LSPACT ? 0 : 5 << 20"])
    step = Step(
        random.choice(["vmov{c} s3, r2", "vmov{c} s2, s3, r2, r3"]),
        mended="0",
        prepare=f"CPACR = {denied_or_privileged};",
        observe="({ CPACR = 0xF << 20; BARRIER(); CPACR; })",
        needs=("CAN_FAULT",),
        must_pass_condition=True,
    )
    if random.random() < 0.5:  # unless stacking is lazy, it would itself be refused
        return replace(step, needs=("CAN_FAULT", "LAZY"))
    return replace(step, prepare=f"drop_floats(); {step.prepare}", may_keep_floats=False)


# ---- Reset


@kind(0.3)
def reset(random, core):
    request = Step("str r0, [r1]", r0="VECTKEY | SYSRESETREQ", r1="&AIRCR", after="b .")
    return replace(request, needs=("CAN_RESET",), may_drop_privilege=False)
