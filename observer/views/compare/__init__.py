"""Compares configurations over many trials, or one run with another."""
