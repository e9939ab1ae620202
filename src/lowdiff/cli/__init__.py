"""The commands. Each imports torch only once its arguments have been read."""
