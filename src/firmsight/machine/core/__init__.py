"""What a Cortex-M core does beyond its instructions: exceptions, the NVIC, SysTick, the MPU and semihosting."""
