"""`observer query`: SQL over a job's trials, findings, commands and events."""
