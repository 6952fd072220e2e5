"""Tokenization and featurization, shared by training and inference."""
