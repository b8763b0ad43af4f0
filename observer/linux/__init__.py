"""What the observer needs of Linux and cannot take from the Python that it runs on.

A recording holds Linux's numbers for errors and signals, and macOS and Windows number them differently. So code that
reads a recording imports `errno` and `signal` from here, and gives the same verdict on every system.
"""
