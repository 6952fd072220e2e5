"""Training data and initial embeddings for knowledge distillation."""
