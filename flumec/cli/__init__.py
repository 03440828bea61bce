"""The `flumec` command."""
