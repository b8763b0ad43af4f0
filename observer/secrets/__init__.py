"""Recognises secrets, by their own shape or by the words around them, and takes them out.

All that is searched is hostile. Each repeat in a pattern is bounded, or else its match consumes what it has read, so
that the time is linear in the length of the text.
"""
