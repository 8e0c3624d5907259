"""What stands for the chip vendor's peripherals."""
