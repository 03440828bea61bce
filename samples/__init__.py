"""Example programs for `flumec run`, with the small data sets they read by default."""
