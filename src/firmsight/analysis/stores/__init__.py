"""Which stores are silent: predicted from source, measured in the emulator, or counted on the host."""
