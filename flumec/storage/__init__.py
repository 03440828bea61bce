"""The driver's view of file systems: listing inputs, and moving finished files."""
