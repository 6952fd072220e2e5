"""Tokenization: the lexer, text recipes, segmentation and parse trees."""
