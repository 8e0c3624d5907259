"""Datasets of blocks and their cycles, and the networks that learn from them."""
