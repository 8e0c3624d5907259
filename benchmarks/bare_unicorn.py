"""The peer of simulation.py: Unicorn with the memory that firmsight gives it, and native hooks that do nothing."""

import sys
from pathlib import Path

import numba
from numba import types
from unicorn import UC_HOOK_BLOCK, UC_HOOK_MEM_READ, UC_HOOK_MEM_WRITE

from firmsight.boards.catalogue import load_board
from firmsight.firmware.elf import load_elf
from firmsight.machine.loader import load
from firmsight.machine.unicorn.emulator import RETURN_ADDRESS, Emulator, Reg

POINTER = types.voidptr


@numba.cfunc(types.void(POINTER, types.int64, types.uint32, POINTER), cache=True)
def on_block(engine, address, size, data):
    pass


@numba.cfunc(types.void(POINTER, types.int32, types.int64, types.int32, types.int64, POINTER), cache=True)
def on_access(engine, access, address, size, value, data):
    pass


def run(image, name, rounds, board_name):
    board = load_board(board_name)
    firmware = load_elf(Path(image))
    emulator = Emulator(board)
    stack = load(emulator, firmware, board)
    emulator.set(Reg.SP, stack.top)
    emulator.set(Reg.LR, RETURN_ADDRESS | 1)
    emulator.set(Reg.R0, int(rounds))
    emulator.add_native_hook(UC_HOOK_BLOCK, on_block.address)
    emulator.add_native_hook(UC_HOOK_MEM_READ | UC_HOOK_MEM_WRITE, on_access.address)
    emulator.run(firmware.symbols.require(name).address)
    assert emulator.get(Reg.PC) == RETURN_ADDRESS, f"{name} did not return"
    return emulator.get(Reg.R0)


if __name__ == "__main__":
    run(*sys.argv[1:])
