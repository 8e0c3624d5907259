"""Calls functions of a firmware image on Unicorn."""

import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import unicorn
from unicorn import Uc, UcError, arm_const

from firmsight.boards.board import Board
from firmsight.boards.cores import Architecture
from firmsight.firmware.elf import Firmware
from firmsight.firmware.instruction import Block
from firmsight.firmware.support import first_unsupported
from firmsight.machine.arguments import Call
from firmsight.machine.endless import PollingWatch, spins
from firmsight.machine.hooks import Pause
from firmsight.machine.memory import PAGE, RETURN_ADDRESS, map_memory
from firmsight.machine.outcome import BadAccess, Outcome, Stop, no_code_at, problem_with
from firmsight.machine.recorder import Recorder
from firmsight.machine.semihosting import SEMIHOSTING_BREAKPOINT, Semihosting
from firmsight.machine.system_space import SystemSpace
from firmsight.trace.chunk import Clock

_PC, _SP, _LR = arm_const.UC_ARM_REG_PC, arm_const.UC_ARM_REG_SP, arm_const.UC_ARM_REG_LR
_R0, _R1, _S0 = arm_const.UC_ARM_REG_R0, arm_const.UC_ARM_REG_R1, arm_const.UC_ARM_REG_S0
_THUMB_STATE = 1 << 24  # of EPSR
_PLAIN_PERIPHERALS = "Peripherals are plain memory: they start as zeros, keep what is written, and never wait."


def new_engine(board: Board) -> Uc:
    engine = Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)  # UC_MODE_MCLASS would force a Cortex-M33
    # The M7 runs the code of all older cores. What a core lacks is refused here, with a reason.
    is_v8 = board.core.architecture is Architecture.V8_M
    engine.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M33 if is_v8 else arm_const.UC_CPU_ARM_CORTEX_M7)
    return engine


class Machine:
    def __init__(
        self,
        firmware: Firmware,
        board: Board,
        clock: Clock,
        output: Callable[[bytes], object],
        watch_writes: bool = False,
        junk: bool = False,
        boots: bool = False,
    ) -> None:
        self._firmware, self._board, self._boots = firmware, board, boots
        self._until: int | None = None
        self._engine = new_engine(board)
        self._stack = map_memory(self._engine, firmware, board, junk, boots)
        self._recorder = Recorder(self._engine, board.core, clock, watch_writes)
        self._recorder.log["stack_top"] = self._stack.top
        self._system_space = SystemSpace(self._engine, board.core, self._cycles)
        self._semihosting = Semihosting(self._engine, output, self._cycles, round(board.clock_mhz * 1e6))
        self._polling = PollingWatch(self._engine)
        self._bad_access: BadAccess | None = None
        self._engine.hook_add(unicorn.UC_HOOK_MEM_INVALID, self._on_bad_access)

    @property
    def assumptions(self) -> list[str]:
        files = self._semihosting.refused_files
        return [
            *[_PLAIN_PERIPHERALS] * self._boots,
            *sorted(self._system_space.assumptions),
            *(f"Opening {name!r} failed: emulated code cannot reach the host's files." for name in files[:5]),
        ]

    @property
    def float_result(self) -> bytes:
        """The eight bytes in which a function that has just returned would leave a float or a double."""
        first = _S0 if self._firmware.floats_in_fpu_registers else _R0
        return struct.pack("<II", self._engine.reg_read(first), self._engine.reg_read(first + 1))

    def stop_at(self, address: int) -> None:
        """End every call just before this instruction. Say so before the first call."""
        self._until = address
        self._engine.ctl_exits_enabled(True)
        self._engine.ctl_set_exits([RETURN_ADDRESS, address])

    def watch_counters(self, on_read: Callable[[int], None]) -> None:
        """`on_read` is told the clock's time whenever the firmware reads CYCCNT or SysTick."""
        self._system_space.on_counter_read = on_read

    def write(self, address: int, data: bytes) -> None:
        self._engine.mem_write(address, data)

    def call(self, call: Call, max_instructions: int) -> Outcome:
        """Run the call to its end, or until it can go no further. The clock gets all that ran."""
        self._pass_arguments(call)
        self._polling.forget()
        self._recorder.log["instructions_left"] = min(max_instructions, 1 << 62)
        step: int | Outcome = call.function.address
        while isinstance(step, int):
            step = self._run_from(step, max_instructions)
        self._recorder.flush()
        return step

    def _pass_arguments(self, call: Call) -> None:
        stack_pointer = self._stack.top - len(call.stack) & ~7
        self._engine.mem_write(stack_pointer, call.stack)
        self._engine.reg_write(_SP, stack_pointer)
        self._engine.reg_write(_LR, RETURN_ADDRESS | 1)
        for number, word in enumerate(struct.unpack("<4I", call.core_registers.ljust(16, b"\0"))):
            self._engine.reg_write(_R0 + number, word)
        for number, word in call.fpu_registers:
            self._engine.reg_write(_S0 + number, word)

    def _run_from(self, pc: int, max_instructions: int) -> int | Outcome:
        """Run until Unicorn stops and find out why. Return where to go on, or how the call ended."""
        log = self._recorder.log
        log["pause"], self._bad_access = Pause.NONE, None
        with suppress(UcError):  # what follows tells more than the error's number does
            self._engine.emu_start(pc | 1, RETURN_ADDRESS)
        pause, address, size = int(log["pause"]), int(log["pause_address"]), int(log["pause_size"])
        pc = self._engine.reg_read(_PC)
        if self._bad_access:
            return self._after_bad_access(self._bad_access)
        if pause == Pause.UNALIGNED:
            unit = "halfword" if size == 2 else "word"
            problem = f"{{}} accessed {address:#010x} with an instruction that needs {unit} alignment."
            return self._fault(int(log["unaligned_pc"]), problem)
        if not self._engine.reg_read(arm_const.UC_ARM_REG_EPSR) & _THUMB_STATE:
            return self._bad_jump(f"{{}} jumped to {pc:#010x}, which lacks the Thumb bit. Check its function pointers.")
        if pause == Pause.NEW_BLOCK:
            return self._enter(self._recorder.learn_block(address, size))
        if pause == Pause.FULL:
            return self._after_full_chunk(address)
        if pause == Pause.LIMIT:
            problem = f"{{}} was still running after {max_instructions:,} instructions."
            return self._outcome(Stop.LIMIT, address, f"{problem} If it is no endless loop, raise --max-instructions.")
        if pc in (RETURN_ADDRESS, self._until):
            return self._outcome(Stop.RETURNED if pc == RETURN_ADDRESS else Stop.UNTIL)
        return self._after_special_instruction(pc)

    def _enter(self, block: Block) -> int | Outcome:
        if unsupported := first_unsupported(block, self._board):
            return self._outcome(Stop.FAULT, *unsupported)
        if spins(block):
            return self._endless(block.address, "{} is an endless loop. To time a part, --call it or stop at --until.")
        return block.address

    def _after_full_chunk(self, pc: int) -> int | Outcome:
        if self._polling.is_stuck(self._recorder.events):
            problem = "{} is an endless loop: it waits for a change, and no interrupt or peripheral is modelled."
            return self._endless(pc, problem)
        self._recorder.flush()
        return pc

    def _after_special_instruction(self, pc: int) -> int | Outcome:
        block = self._recorder.running_block
        if block is None or not block.address <= pc <= block.end:
            return self._bad_jump(no_code_at(pc))
        instruction, address = block.last, block.addresses[-1]
        if instruction.text == SEMIHOSTING_BREAKPOINT:
            return self._serve_semihosting(address) or block.end
        if instruction.operation in ("wfe", "yield"):  # both may return at once
            return block.end
        if instruction.operation == "wfi":
            return self._outcome(Stop.IDLE, address, "{} waits for an interrupt, and interrupts are not modelled.")
        if pc == block.end and instruction.operation != "svc":
            return self._bad_jump(no_code_at(pc))
        return self._fault(address, problem_with(instruction))

    def _serve_semihosting(self, pc: int) -> Outcome | None:
        request = self._engine.reg_read(_R0), self._engine.reg_read(_R1)
        try:
            if self._semihosting.is_abort(*request):
                return self._fault(pc, "the program called abort, as a failed assert does, and ended in {}.")
            exit_code = self._semihosting.exit_code(*request)
            if exit_code is not None:
                return Outcome(Stop.EXITED, exit_code)
            self._engine.reg_write(_R0, self._semihosting.serve(*request) & 0xFFFF_FFFF)
        except UcError:
            return self._fault(pc, "{} passed a wild pointer in a semihosting request.")
        return None

    def _after_bad_access(self, access: BadAccess) -> int | Outcome:
        # RAM becomes executable only once code in it is called. Zeros are no code.
        if access.kind == unicorn.UC_MEM_FETCH_PROT and any(self._engine.mem_read(access.address, 2)):
            page = access.address // PAGE * PAGE
            permissions = next(each for start, last, each in self._engine.mem_regions() if start <= page <= last)
            self._engine.mem_protect(page, PAGE, permissions | unicorn.UC_PROT_EXEC)
            return int(self._engine.reg_read(_PC))
        problem = access.problem(self._stack, self._engine.reg_read(_SP))
        return self._bad_jump(problem) if access.is_fetch else self._fault(access.pc, problem)

    def _on_bad_access(self, engine: Uc, kind: int, address: int, _size: int, _value: int, _data: None) -> bool:
        self._bad_access = self._bad_access or BadAccess(kind, address, engine.reg_read(_PC))
        return False

    def _fault(self, pc: int, problem: str) -> Outcome:
        self._recorder.abandon_block_at(pc)
        return self._outcome(Stop.FAULT, pc, problem)

    def _bad_jump(self, problem: str) -> Outcome:
        """Blame the branch, since its target says nothing about the program."""
        block = self._recorder.running_block
        return self._outcome(Stop.FAULT, block.addresses[-1] if block else self._engine.reg_read(_PC), problem)

    def _endless(self, pc: int, problem: str) -> Outcome:
        return replace(self._outcome(Stop.LIMIT, pc, problem), is_endless=True)

    def _outcome(self, stop: Stop, pc: int = 0, problem: str = "") -> Outcome:
        return Outcome(stop, self._engine.reg_read(_R0), pc, problem)

    def _cycles(self) -> int:
        self._polling.forget()  # time does change
        return self._recorder.cycles_at(self._engine.reg_read(_PC))
