"""Analyses of IR. They serve prediction, so they are optimistic about aliases, and prove nothing."""
