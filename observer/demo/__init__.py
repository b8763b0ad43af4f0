"""Scripted sandboxes: the demo's three agents, and the one that `observer doctor` tries. They need only a shell."""
