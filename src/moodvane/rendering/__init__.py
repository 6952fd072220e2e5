"""HTML rendering: the Jinja environment and the shared templates."""
