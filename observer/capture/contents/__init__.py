"""`--capture-files`: what the agent left in the files that it changed. docs/capturing-files.md is its manual."""

from observer.capture.contents.collector import FileCollector

__all__ = ["FileCollector"]
