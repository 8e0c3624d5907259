"""The binding to Unicorn. Nothing outside this package imports it."""
