"""Kept for the pickles that name `build.restore` here."""
