"""Shows runs and verdicts to people."""
