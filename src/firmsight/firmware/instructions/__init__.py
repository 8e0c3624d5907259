"""Thumb instructions: their tables, parsing and decoding, control flow, and which core can run them."""
