"""Turns one sandbox's ring records into events."""

from observer.capture.decoding.decoder import Decoder

__all__ = ["Decoder"]
