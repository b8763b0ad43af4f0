"""Users' own probes, which BCC compiles at run time. They write to the same ring as the built-in ones."""

from observer.capture.user_probes.loaded import UserProbes
from observer.capture.user_probes.source import TRIAL, Source, read_sources

__all__ = ["TRIAL", "Source", "UserProbes", "read_sources"]
