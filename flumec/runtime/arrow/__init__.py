"""The task code that needs pyarrow. A program that uses anything here has pyarrow shipped with it.

These modules import pyarrow inside their functions, so that building and planning a program does not load it.
"""
