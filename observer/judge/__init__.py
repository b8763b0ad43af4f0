"""The judge model: a digest of a run, and the ratings that a language model gives it."""
