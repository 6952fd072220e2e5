"""DVC workspaces: initialization, reproduction, stage dependencies and the task cache."""
