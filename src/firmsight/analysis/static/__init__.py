"""What code costs, without running it."""
