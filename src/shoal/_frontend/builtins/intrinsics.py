"""IR operations that shoal's own Python routines can name."""
