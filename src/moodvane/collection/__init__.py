"""Post collection from live platforms, and removal of posts that their authors deleted."""
