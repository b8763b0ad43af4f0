"""The state of a run that all rules share."""
