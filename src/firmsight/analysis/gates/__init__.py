"""What fails a CI job: a difference between profiles, or a budget."""
