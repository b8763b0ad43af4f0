"""Joins the probes to sandboxes and the store: one thread drains the ring, and each sandbox has one that records."""
