"""Makes a board folder from what was measured on a chip."""
