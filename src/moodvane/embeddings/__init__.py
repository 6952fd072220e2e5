"""Training and loading of embeddings."""
