"""From a program's graph to MSCR rounds."""
