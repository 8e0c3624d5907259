"""The peer of simulation.py: Unicorn with the memory that firmsight gives it, and native hooks that do nothing."""

import sys
from pathlib import Path

import numba
from numba import types
from unicorn import UC_HOOK_BLOCK, UC_HOOK_MEM_READ, UC_HOOK_MEM_WRITE, arm_const

from firmsight.boards.catalogue import load_board
from firmsight.firmware.elf import load_elf
from firmsight.machine.memory import RETURN_ADDRESS, map_memory
from firmsight.machine.unicorn.engine import new_engine
from firmsight.machine.unicorn.hooks import add_native_hook

POINTER = types.voidptr


@numba.cfunc(types.void(POINTER, types.int64, types.uint32, POINTER), cache=True)
def on_block(engine, address, size, data):
    pass


@numba.cfunc(types.void(POINTER, types.int32, types.int64, types.int32, types.int64, POINTER), cache=True)
def on_access(engine, access, address, size, value, data):
    pass


def run(image, name, rounds, board_name):
    board, firmware = load_board(board_name), load_elf(Path(image))
    engine = new_engine(board)
    engine.reg_write(arm_const.UC_ARM_REG_SP, map_memory(engine, firmware, board).top)
    engine.reg_write(arm_const.UC_ARM_REG_LR, RETURN_ADDRESS | 1)
    engine.reg_write(arm_const.UC_ARM_REG_R0, int(rounds))
    add_native_hook(engine, UC_HOOK_BLOCK, on_block.address, 0)
    add_native_hook(engine, UC_HOOK_MEM_READ | UC_HOOK_MEM_WRITE, on_access.address, 0)
    engine.emu_start(firmware.symbols.require(name).address | 1, RETURN_ADDRESS)
    return engine.reg_read(arm_const.UC_ARM_REG_R0)


if __name__ == "__main__":
    run(*sys.argv[1:])
