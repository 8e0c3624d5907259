"""Makes a board folder from what was measured on a chip.

Only correction.py and traces.py need the [lab] extra, so the command imports them when it gets to them.
"""
