"""Deployment of a bundle to KServe: manifest, rollout and smoke test."""
