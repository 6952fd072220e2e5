"""The model bundle, inference on raw text, and explanations."""
