"""Looks into a sandbox's file tree, to learn what its paths mean."""
