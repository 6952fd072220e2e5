"""File, S3, logging and process utilities."""
