"""One pass to a file: a plan in, a plan out."""
