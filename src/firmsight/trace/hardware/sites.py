"""Looks up a trace's addresses in its firmware."""

import numpy as np
from numpy.typing import NDArray

from firmsight.firmware.instructions.control_flow import control_flow_graph
from firmsight.firmware.instructions.decode import decode
from firmsight.firmware.instructions.instruction import Block
from firmsight.firmware.instructions.isa import Flow
from firmsight.firmware.program import Firmware
from firmsight.native import Records, record, with_room

NO_BLOCK = -1
ANYWHERE = -1  # as a target
_LONGEST_LOOSE_BLOCK = 1024  # bytes
_HALFWORD_BYTES = 2
_NMI = 2  # the first vector after the stack pointer and reset

SITE = record(
    [
        ("address", "i8"),
        ("end", "i8"),
        ("target", "i8"),
        ("encoding", "i8"),  # the first halfword
        ("block", "i4"),  # NO_BLOCK if the firmware has no code here
        ("place", "i4"),  # in its block
        ("flow", "i1"),
        ("is_conditional", "?"),
        ("starts_function", "?"),
        ("starts_handler", "?"),
    ]
)


class Sites:
    """A row for each instruction met so far, and the true basic blocks that they make up."""

    def __init__(self, firmware: Firmware) -> None:
        self.table: list[Block] = []
        self.rows: Records = np.zeros(0, SITE)
        self._firmware = firmware
        self._numbers: dict[int, int] = {}  # of rows, by address
        self._explored: set[int] = set()  # functions, by address
        self._handlers: set[int] = set()
        if firmware.vectors:
            self._handlers = {address for address in firmware.vectors.handlers[_NMI:] if address}

    def numbers_of(self, addresses: NDArray[np.int64]) -> NDArray[np.int64]:
        """The row of each address. New ones are added in the order in which they ran."""
        distinct, firsts, groups = np.unique(addresses, return_index=True, return_inverse=True)
        for address in distinct[np.argsort(firsts)].tolist():
            if address not in self._numbers:
                self._add_address(address)
        numbers = np.array([self._numbers[address] for address in distinct.tolist()])
        return numbers[groups]

    def _add_address(self, address: int) -> None:
        self._explore_function_at(address)
        if address in self._numbers:
            return
        block = self._loose_block(address)
        if block:
            self._add_block(block)
        else:
            self._row_at(address)["block"] = NO_BLOCK

    def _explore_function_at(self, address: int) -> None:
        function = self._firmware.symbols.function_at(address)
        if function and function.address not in self._explored:
            self._explored.add(function.address)
            for block in control_flow_graph(self._firmware, function).blocks.values():
                self._add_block(block)

    def _loose_block(self, start: int) -> Block | None:
        """Of code that no flow graph reaches."""
        if self._is_inside_instruction(start):
            return None
        code = self._firmware.bytes_from(start)[:_LONGEST_LOOSE_BLOCK]
        instructions = []
        addresses = []
        end = start
        for address, size, instruction in decode(code, start):
            if address in self._numbers:
                break
            instructions.append(instruction)
            addresses.append(address)
            end = address + size
            if instruction.flow is not Flow.NEXT:
                break
        if not addresses:
            return None
        return Block(tuple(instructions), tuple(addresses), end)

    def _is_inside_instruction(self, address: int) -> bool:
        before = self._numbers.get(address - _HALFWORD_BYTES)
        return before is not None and bool(self.rows[before]["end"] > address)

    def _add_block(self, block: Block) -> None:
        members = zip(block.instructions, block.addresses, block.sizes, strict=True)
        for place, (instruction, address, size) in enumerate(members):
            function = self._firmware.symbols.function_at(address)
            first_halfword = self._firmware.bytes_from(address)[:_HALFWORD_BYTES]
            row = self._row_at(address)
            row["end"] = address + size
            row["target"] = ANYWHERE if instruction.target is None else instruction.target
            row["encoding"] = int.from_bytes(first_halfword, "little")
            row["block"] = len(self.table)
            row["place"] = place
            row["flow"] = instruction.flow
            row["is_conditional"] = instruction.is_conditional
            row["starts_function"] = function is not None and function.address == address
            row["starts_handler"] = address in self._handlers
        self.table.append(block)

    def _row_at(self, address: int) -> np.void:
        """It is added if there is none."""
        number = self._numbers.setdefault(address, len(self._numbers))
        self.rows = with_room(self.rows, number + 1)
        row: np.void = self.rows[number]
        row["address"] = address
        return row
