"""The network behind `catreen`, and how it is trained."""
