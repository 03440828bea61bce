"""Record formats: how bytes become records and records become bytes."""
