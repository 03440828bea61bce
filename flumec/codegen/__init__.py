"""From planned rounds to a folder of MRJob classes and a manifest."""
