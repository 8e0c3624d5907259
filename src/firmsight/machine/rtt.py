"""Drains the ring buffers of SEGGER's Real Time Transfer (RTT), as a debug probe would, and shows the text.

A writer reads a buffer's read offset to learn how much room it has. The buffer is emptied just before that read, so
the firmware never waits for the probe, and drops only what would not fit an empty buffer.
"""

import re
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from firmsight.firmware.program import Firmware
from firmsight.machine.architecture import PERIPHERALS, SYSTEM_SPACE
from firmsight.machine.recording.matching import overlap
from firmsight.machine.unicorn.emulator import Emulator, Permission, UnmappedError

_SYMBOL = "_SEGGER_RTT"
_ID = b"SEGGER RTT\0"
_ID_PIECES = (b"SEGG", b"GGES")  # libraries store the ID in pieces or backwards, lest a probe find that copy
_HEADER = struct.Struct("<16sII")  # the ID, and the numbers of up and down channels
_CHANNEL = struct.Struct("<6I")
_READ_OFFSET_AT = 16  # in a channel
_MOST_CHANNELS = 255
_LARGEST_BUFFER = 1 << 24
_SEARCH_BYTES = 1 << 19
_BINARY_CHANNEL = b"defmt\0"  # the name of a channel 0 that carries no text
_TERMINAL_SWITCH_START = b"\xff"
_TERMINAL_SWITCH = re.compile(_TERMINAL_SWITCH_START + rb"[0-9A-F]")


class _Channel(NamedTuple):
    name: int
    buffer: int
    size: int
    write_offset: int
    read_offset: int
    flags: int

    @property
    def is_sound(self) -> bool:
        if _is_device(self.buffer):
            return False
        return max(self.write_offset, self.read_offset) < self.size <= _LARGEST_BUFFER


class Rtt:
    def __init__(self, emulator: Emulator, firmware: Firmware, output: Callable[[bytes], object]) -> None:
        self._emulator = emulator
        self._output = output
        self._control_block: int | None = None
        self._hooked_channels = 0
        self._held = b""  # the first half of a terminal switch
        self._places: list[range] = []  # where a control block with no symbol may appear
        symbol = firmware.symbols.get(_SYMBOL)
        if symbol:
            self._control_block = symbol.address
            self._hook_channels(symbol.address, 1)
        elif _holds_id(firmware):
            self._places = _likely_places(emulator, firmware)

    def drain(self) -> None:
        """Show what has been written since the last look.

        Call it before other output, before a reset and when a run ends. Call it too when the run reaches new code,
        which is when a control block may have been set up.
        """
        if self._control_block is None and self._places:
            self._control_block = self._search()
        if self._control_block is None:
            return
        up_channels = self._count_up_channels(self._control_block)
        self._hook_channels(self._control_block, up_channels)
        for number in range(up_channels):
            with suppress(UnmappedError):  # a wild pointer in a damaged block
                self._drain_channel(_channel_address(self._control_block, number), is_terminal=number == 0)

    def _search(self) -> int | None:
        for place in self._places:
            memory = self._emulator.read(place.start, len(place))
            for found in re.finditer(_ID, memory):
                address = place.start + found.start()
                if self._count_up_channels(address):
                    return address
        return None

    def _count_up_channels(self, control_block: int) -> int:
        """There are none until the firmware has set the block up, which it ends by writing the ID."""
        try:
            header = self._emulator.read(control_block, _HEADER.size)
        except UnmappedError:
            return 0
        identifier, up_channels, down_channels = _HEADER.unpack(header)
        if not identifier.startswith(_ID) or max(up_channels, down_channels) > _MOST_CHANNELS:
            return 0
        return int(up_channels)

    def _hook_channels(self, control_block: int, up_channels: int) -> None:
        for number in range(self._hooked_channels, up_channels):
            address = _channel_address(control_block, number) + _READ_OFFSET_AT
            self._emulator.hook_reads_of(address, self.drain)
            self._hooked_channels += 1

    def _drain_channel(self, address: int, is_terminal: bool) -> None:
        channel = _Channel(*_CHANNEL.unpack(self._emulator.read(address, _CHANNEL.size)))
        if channel.read_offset == channel.write_offset or not channel.is_sound:
            return
        if is_terminal and not self._is_binary(channel):
            self._show(self._unread(channel))
        self._emulator.write(address + _READ_OFFSET_AT, struct.pack("<I", channel.write_offset))

    def _is_binary(self, channel: _Channel) -> bool:
        if _is_device(channel.name):
            return False
        try:
            return self._emulator.read(channel.name, len(_BINARY_CHANNEL)) == _BINARY_CHANNEL
        except UnmappedError:  # it need not have a name
            return False

    def _unread(self, channel: _Channel) -> bytes:
        start = channel.buffer + channel.read_offset
        if channel.read_offset < channel.write_offset:
            return self._emulator.read(start, channel.write_offset - channel.read_offset)
        before_wrap = self._emulator.read(start, channel.size - channel.read_offset)
        after_wrap = self._emulator.read(channel.buffer, channel.write_offset)
        return before_wrap + after_wrap

    def _show(self, data: bytes) -> None:
        """The text of all sixteen virtual terminals goes to the one output."""
        text = _TERMINAL_SWITCH.sub(b"", self._held + data)
        self._held = b""
        if text.endswith(_TERMINAL_SWITCH_START):
            self._held = _TERMINAL_SWITCH_START
            text = text[:-1]
        if text:
            self._output(text)


def _is_device(address: int) -> bool:
    """Reading one could change it."""
    return address in PERIPHERALS or address >= SYSTEM_SPACE.start


def _holds_id(firmware: Firmware) -> bool:
    return any(piece in section.data for section in firmware.sections for piece in _ID_PIECES)


def _channel_address(control_block: int, number: int) -> int:
    return control_block + _HEADER.size + number * _CHANNEL.size


def _likely_places(emulator: Emulator, firmware: Firmware) -> list[range]:
    """The file's variables. An image does not say where they are, but they are seldom far from its stack."""
    variables = [section for section in firmware.sections if section.holds_variables]
    wanted = [range(section.address, section.end)[: 2 * _SEARCH_BYTES] for section in variables]
    if not wanted and firmware.vectors and firmware.vectors.stack:
        top = firmware.vectors.stack
        bank = (top - 1) & 0xFF00_0000
        wanted = [range(max(bank, top - _SEARCH_BYTES), top + _SEARCH_BYTES)]
    places = []
    for region in emulator.regions():
        if Permission.WRITE in region.permissions:
            places += [overlap(region.span, span) for span in wanted]
    return [place for place in places if place]
