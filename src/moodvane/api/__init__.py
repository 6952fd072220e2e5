"""The Python interface: training, the fitting of one contender, and the scoring of tables."""
