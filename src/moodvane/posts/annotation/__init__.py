"""Vote aggregation, agreement and weak labelling."""
