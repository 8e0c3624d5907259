"""Store-verify: turns chosen stores into load, compare, store."""
