# For Inspect AI, whose hooks mark the phases.
extends: default
phase: setup
