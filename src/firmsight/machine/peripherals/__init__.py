"""The chip vendor's peripherals. Each sees only the accesses that the bus hands it."""
