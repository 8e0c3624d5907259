"""CATREEN's evaluation, repeated, and the steps from CATREEN to `learned`."""
