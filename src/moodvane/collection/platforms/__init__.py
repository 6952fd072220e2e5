"""One client module per platform."""
