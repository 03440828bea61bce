"""Runs code that was written for Hadoop Streaming as steps of a round: executables, and the phases of an MRJob."""
