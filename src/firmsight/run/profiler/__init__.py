"""Charges a run's cycles to its functions, handlers and tasks."""
