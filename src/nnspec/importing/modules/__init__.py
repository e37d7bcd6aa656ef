"""A module's run, read as a flat graph."""
