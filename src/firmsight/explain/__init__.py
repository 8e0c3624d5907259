"""Explains any model: arrays in, explanations out."""
