"""Planning, hyperparameter search, training and export of contenders."""
