"""The Cortex-M0, M0+, M3, M4 and M33: one short pipeline, which fetches through what stands before the flash."""
