"""The Cortex-M7: a scoreboard that pairs instructions, a branch predictor and two caches."""
