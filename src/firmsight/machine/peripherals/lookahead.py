"""Runs a little way ahead on a copy of the machine, to see where a register's value would lead."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import unicorn
from unicorn import Uc, UcError, arm_const

from firmsight.boards.board import Board
from firmsight.firmware.decode import decode
from firmsight.firmware.instruction import Immediate
from firmsight.firmware.roles import is_error_handler
from firmsight.machine.locator import Locator
from firmsight.machine.memory import PAGE, SRAM_ALIAS, SYSTEM_SPACE
from firmsight.machine.unicorn.engine import PC, THUMB_STATE, Registers, new_engine, numbered

_STATE = f"{numbered('R', 13)} SP LR"
_FLAGS = 0xF80F_0000
_MOST_PAGES = 48
_HINTS = (b"\x10\xbf", b"\x20\xbf", b"\x30\xbf")  # YIELD, WFE and WFI
_SPIN, _TRAPS = b"\xfe\xe7", (0xBE, 0xDE)  # B to itself; the upper bytes of BKPT and UDF
_SEMIHOSTING = b"\xab\xbe"

Peek = Callable[[int, int, int, int | None], int]  # a device's answer, from PC, address, size and a supposed value


@dataclass
class Trial:
    path: list[int] = field(default_factory=list)  # where each block ends, since blocks overlap
    reads: int = 0  # by the instruction that it started at
    reads_others: bool = False  # peripherals, since the last of those reads
    writes: bool = False  # to peripherals
    met_error: bool = False  # an error handler or a trap
    ran_out: bool = False  # of blocks
    seen: set[int] = field(default_factory=set)  # the values in the core's registers, if they were asked for

    @property
    def is_doomed(self) -> bool:
        """After another read, that one may be to blame."""
        return self.met_error and not self.reads_others


class Lookahead:
    def __init__(
        self, machine: Uc, board: Board, locator: Locator, is_device: Callable[[int], bool], peek: Peek
    ) -> None:
        self._machine, self._board, self._locator = machine, board, locator
        self._is_device, self._peek = is_device, peek
        self._source = Registers(machine, f"{_STATE} XPSR")
        self._doomed: dict[int, bool] = {}  # by where a block starts
        self._blocks: dict[int, tuple[int, int]] = {}  # start and size, by end
        self._pages: dict[int, bytes] = {}  # that can be written, as the machine has them
        self._open()

    def start_at(self, pc: int, address: int, is_first_look: bool) -> None:
        """Copy the machine, which is in the middle of reading `address` at `pc`.

        Every read gets a first look, so that must be short: it ends where another register is read.
        """
        is_data_page = pc // PAGE * PAGE in self._pages.keys() - self._code_pages  # and so not executable here
        if len(self._pages) > _MOST_PAGES or is_data_page:
            self._open()
        self._pc, self._address, self._is_first_look = pc, address, is_first_look
        *self._registers, self._status = self._source.read()
        earlier = self._pages
        self._pages = {page: bytes(self._machine.mem_read(page, PAGE)) for page in earlier}
        for page in self._code_pages & earlier.keys():
            if self._pages[page] != earlier[page]:  # other code may have taken its place
                self._engine.ctl_remove_cache(page, page + PAGE)
                self._doomed.clear()

    def run(self, value: int, most_reads: int, most_blocks: int, notes_values: bool = False) -> Trial:
        """With `value` in the register, whenever that instruction reads it."""
        self._trial, self._value, self._most_reads, self._most_blocks = Trial(), value, most_reads, most_blocks
        engine, trial, pc = self._engine, self._trial, self._pc
        for page, content in self._pages.items():
            engine.mem_write(page, content)
        self._state.write(*self._registers, self._status & _FLAGS | THUMB_STATE, 0)
        self._notes_values = notes_values
        while not self._is_over():
            with suppress(UcError):
                engine.emu_start(pc | 1, 1)
            last = self._code_before(pc := engine.reg_read(PC)) if trial.path[-1:] == [engine.reg_read(PC)] else b""
            if last not in _HINTS:
                trapped = self._code_before(pc + 2)
                trial.met_error |= not self._is_over() and trapped[1] in _TRAPS and trapped != _SEMIHOSTING
                break
        trial.ran_out = len(trial.path) >= most_blocks
        self._is_first_look = False
        return trial

    def constants_in(self, ends: set[int]) -> list[int]:
        """The immediates of the blocks that end there."""
        blocks = [self._blocks[end] for end in sorted(ends)]
        code = (
            each for start, size in blocks for *_, each in decode(bytes(self._machine.mem_read(start, size)), start)
        )
        return [each.value for one in code for each in one.operands if isinstance(each, Immediate) and each.value]

    def _open(self) -> None:
        self._engine = engine = new_engine(self._board)
        self._pages.clear()
        self._code_pages: set[int] = set()
        self._doomed.clear()
        self._state: Registers = Registers(engine, f"{_STATE} XPSR PRIMASK")
        self._core = Registers(engine, _STATE)
        engine.hook_add(unicorn.UC_HOOK_BLOCK, self._on_block)
        engine.hook_add(unicorn.UC_HOOK_MEM_UNMAPPED, self._copy_page)
        engine.hook_add(unicorn.UC_HOOK_CODE, self._on_instruction)

    def _on_instruction(self, _engine: Uc, address: int, _size: int, _data: None) -> None:
        self._running = address  # without a memory hook, a device is not told the true PC
        if self._notes_values:
            self._trial.seen.update(self._core.read())

    def _is_over(self) -> bool:
        trial = self._trial
        has_strayed = trial.reads_others and self._is_first_look
        return trial.met_error or has_strayed or trial.reads >= self._most_reads or len(trial.path) >= self._most_blocks

    def _on_block(self, engine: Uc, address: int, size: int, _data: None) -> None:
        trial, end = self._trial, address + size
        if address not in self._doomed:
            function = self._locator.function_at(address)
            self._doomed[address] = bool(function and function.address == address and is_error_handler(function.label))
        is_spinning = trial.path[-1:] == [end] and size == 2 and self._code_before(end) == _SPIN
        trial.met_error |= self._doomed[address] or (is_spinning and engine.reg_read(arm_const.UC_ARM_REG_PRIMASK) == 1)
        trial.path.append(end)
        self._blocks[end] = address, size
        if is_spinning or self._is_over():
            engine.emu_stop()

    def _code_before(self, address: int) -> bytes:
        with suppress(UcError):
            return bytes(self._engine.mem_read(address - 2 & 0xFFFF_FFFF, 2))
        return bytes(2)

    def _copy_page(self, engine: Uc, _kind: int, address: int, _size: int, _value: int, _data: None) -> bool:
        page = address // PAGE * PAGE
        if self._is_device(page) or page in SYSTEM_SPACE:
            engine.mmio_map(page, PAGE, self._read, page, self._write, page)
            return True
        regions = self._machine.mem_regions()
        permissions = next((each for first, last, each in regions if first <= page <= last), 0)
        if not permissions or page in SRAM_ALIAS:
            return False
        content = bytes(self._machine.mem_read(page, PAGE))
        engine.mem_map(page, PAGE, permissions)
        engine.mem_write(page, content)
        if permissions & unicorn.UC_PROT_EXEC:
            self._code_pages.add(page)
        if permissions & unicorn.UC_PROT_WRITE:
            self._pages[page] = content
        return True

    def _read(self, _engine: Uc, offset: int, size: int, page: int) -> int:
        pc, address = self._running, page + offset
        is_ours = (pc, address) == (self._pc, self._address)
        self._trial.reads += is_ours
        self._trial.reads_others = not is_ours and (self._trial.reads_others or page not in SYSTEM_SPACE)
        return self._peek(pc, address, size, self._value if is_ours else None)

    def _write(self, _engine: Uc, _offset: int, _size: int, _value: int, page: int) -> None:
        self._trial.writes |= page not in SYSTEM_SPACE
