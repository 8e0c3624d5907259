"""Seeded random C programs that are free of undefined behaviour by construction.

A seed stands for its program in datasets, cards and kits, so the order of the random draws must not change.
"""
