"""CSV: `format.py` is the entry point. It cuts a file into chunks of whole rows, and has pyarrow parse each."""
