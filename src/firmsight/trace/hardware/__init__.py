"""Reads instruction traces that a probe or an RTL simulator recorded."""
