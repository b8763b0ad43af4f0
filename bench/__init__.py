"""Benchmarks of the whole product. `make bench` runs them, and docs/performance.md holds their results."""
