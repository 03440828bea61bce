"""Estimates sizes by running the program on a small sample of its input."""

from flumec.planner.sampling.sandbox import sample_sizes

__all__ = ["sample_sizes"]
