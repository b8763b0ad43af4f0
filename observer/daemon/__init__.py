"""Turns the probes' records into runs.

supervisor:  probes -> ring -> each sandbox's records, in order, with marks between them
worker:      decode -> number -> write -> judge -> publish        (one pipeline for each run)
"""
