"""Writes runs in other tools' formats. Each module's `write` takes the runs and a binary file."""
