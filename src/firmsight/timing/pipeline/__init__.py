"""The cycle models: when each core issues an instruction, and what its memories make it wait for."""
