"""Submits the rounds that are ready, measures them, and commits the outputs."""
