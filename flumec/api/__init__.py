"""What users call. `PCollection` is built up in layers, each of which uses only the public methods below it."""
