"""Makes the dataset of stores from real packages, and trains and compares models of it."""
