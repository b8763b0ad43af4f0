"""Turns /proc and cgroup files into `sample`, `process_sample` and `descriptors` events."""

from observer.capture.sampling.sampler import Sampler

__all__ = ["Sampler"]
