"""What flumec remembers of earlier runs, under $FLUMEC_HOME."""
