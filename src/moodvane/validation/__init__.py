"""Data validation rules and the Great Expectations suite."""
