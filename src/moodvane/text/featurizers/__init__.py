"""Featurizers, which convert raw text to the input tensors of a model."""
