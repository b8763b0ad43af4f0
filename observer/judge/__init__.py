"""The evaluator model: a digest of a run, and the marks that a language model gives it."""
