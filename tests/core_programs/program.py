"""Writes a program's C: its set-up, a list of steps for its threads, and another for its handlers."""

from random import Random

from core_programs import steps
from core_programs.cores import FPU, MAINLINE, V8

THREAD_STEPS = 70
HANDLER_STEPS = 60

# A condition that passes when a flag of the APSR is set, its opposite, and that flag.
CONDITIONS = (("mi", "pl", 1 << 31), ("eq", "ne", 1 << 30), ("cs", "cc", 1 << 29), ("vs", "vc", 1 << 28))


def source_of(core, seed, kinds=None):
    """`kinds` names the kinds of step to draw from. By default it is all that the core allows."""
    random = Random(f"{core.name} {seed}")
    weights = {}
    for name, kind in steps.KINDS.items():
        if (kind.feature is None or core.has(kind.feature)) and (not kinds or name in kinds):
            weights[name] = kind.weight * random.choice([0.3, 1, 1, 2])  # each program has its own leaning
    if not weights:
        raise ValueError(f"a {core.name} has none of these kinds of step")
    parts = [
        f'// {core.name}, seed {seed}\n#include "runtime.h"\n',
        configuration(random, core),
        step_list(random, core, weights, "thread", THREAD_STEPS),
        step_list(random, core, weights, "handler", HANDLER_STEPS),
        f"const uint32_t first_step_on_psp = {random.randrange(THREAD_STEPS // 2)};\n",
    ]
    return "\n".join(parts)


def configuration(random, core):
    lines = []
    for register, byte in steps.priority_fields(core):
        lines.append(f"{register} = {steps.with_priority(random, register, byte)};")
    lines.append(f"NVIC_ISER = {sum(1 << irq for irq in random.sample(steps.IRQS, 6)):#x};")
    if core.has(MAINLINE):
        lines.append(f"AIRCR = VECTKEY | {random.randrange(7)} << 8;")
        lines.append(f"SHCSR = {random.choice([7, 7, random.randrange(8)])} << 16;")
        lines.append(f"CCR = {steps.with_traps(random)};")
        lines += mpu_configuration(random, core)
    if core.has(FPU):
        lines.append(f"set_float_stacking({steps.float_stacking_bits(random)});")
    return "void configure(void) {\n" + "".join(f"    {line}\n" for line in lines) + "}\n"


def mpu_configuration(random, core):
    regions = steps.fixed_regions(core) + [steps.arena_region(random, core) for _ in steps.ARENA_REGIONS]
    regions += [("0", "0")] * (core.mpu_regions - len(regions))
    lines = [f"set_region({number}, {base}, {attributes});" for number, (base, attributes) in enumerate(regions)]
    if core.has(V8):
        lines.append("MPU_MAIR0 = 0x44;")  # normal memory
    return [*lines, f"MPU_CTRL = {steps.mpu_setting(random)};"]


def step_list(random, core, weights, place, count):
    definitions = []
    rows = []
    for number in range(count):
        (name,) = random.choices(list(weights), list(weights.values()))
        step = steps.KINDS[name].draw(random, core)
        label = f"{place}_{number}"
        seed = random.getrandbits(32) | 1  # of its registers, with its flags at the top
        definitions.append(f"// {label} {name}")
        definitions.append(assembly(label, step, *placed(random, core, step, seed)))
        definitions.append(functions(label, step))
        fields = [
            f'"{label} {name}"',
            " | ".join(step.needs) or "0",
            " | ".join(options(random, core, step)) or "0",
            hex(seed),
            *(f"{label}_{point}" for point in ("code", "site", "resume", "settled", "prepare")),
            f"{label}_observe" if step.observe else "0",
        ]
        rows.append(f"    {{{', '.join(fields)}}},")
    table = [f"const struct step {place}_steps[] = {{", *rows, "};", f"const uint32_t {place}_step_count = {count};\n"]
    return "\n".join(definitions + table)


def options(random, core, step):
    chosen = list(step.options)
    if random.random() < 0.5:
        chosen.append("PADDED")
    if step.mended and random.random() < 0.5:
        chosen.append("RETRIED")
    if core.has(MAINLINE) and step.may_drop_privilege and random.random() < 0.25:
        chosen.append("UNPRIVILEGED")
    if core.has(FPU) and step.may_keep_floats and random.random() < 0.4:
        chosen.append("FLOATS")
        if random.random() < 0.4:
            chosen.append("CLAIMS_FLOATS")
    return chosen


def placed(random, core, step, apsr):
    """The instruction, alone or in an IT block, with what comes before and after it there."""
    if not core.has(MAINLINE) or "{c}" not in step.instruction or random.random() < 0.6:
        return [], step.instruction.format(c=""), []
    passing, failing, flag = random.choice(CONDITIONS)
    if not apsr & flag:
        passing, failing = failing, passing
    conditions = random.choices([passing, failing], k=random.randint(1, 4))
    position = random.randrange(len(conditions))
    if step.instruction.startswith("blx"):  # a branch must come last
        position = len(conditions) - 1
    if step.must_pass_condition or random.random() < 0.7:
        conditions[position] = passing
    pattern = "".join("t" if each == conditions[0] else "e" for each in conditions[1:])
    # r4 is not stacked, so an interrupt's frame is the same wherever in the block it comes.
    block = [f"add{condition} r4, #{1 << at}" for at, condition in enumerate(conditions)]
    leading = [f"it{pattern} {conditions[0]}", *block[:position]]
    return leading, step.instruction.format(c=conditions[position]), block[position + 1 :]


def assembly(label, step, leading, instruction, trailing):
    lines = [
        f".text; .balign 2; {label}_code: {step.before}",
        *leading,
        f"{label}_site: {instruction}",
        f"{label}_resume:",
        *trailing,
        "dsb; isb",
        f"{label}_settled: {step.after}",
        "bx r5",
    ]
    text = "\n        ".join(f'"{line.strip()}\\n"' for line in lines)
    points = ", ".join(f"{label}_{point}[]" for point in ("code", "site", "resume", "settled"))
    return f'extern const char {points};\n__asm__(".syntax unified\\n"\n        {text});'


def functions(label, step):
    statements = []
    if step.prepare:
        statements.append(step.prepare)
    for field, value in (("r[0]", step.r0), ("r[1]", step.r1), ("mended", step.mended)):
        if value:
            statements.append(f"probe->{field} = (uint32_t)({value});")
    text = f"static void {label}_prepare(struct probe *probe) {{ {' '.join(statements)} }}\n"
    if step.observe:
        text += f"static uint32_t {label}_observe(void) {{ return {step.observe}; }}\n"
    return text
