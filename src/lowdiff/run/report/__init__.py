"""Self-contained pages, and their figures, for runs and sweeps."""
