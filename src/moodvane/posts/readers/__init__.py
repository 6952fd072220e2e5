"""Readers that convert files to the post schema."""
