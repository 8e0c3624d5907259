"""Fits a board's parameters to cycle counts measured on a chip."""
