"""Model versions, the promotion gate and model URIs."""
