"""Reads DWARF debug data: source lines, the prototypes of functions and the types of variables."""
