"""The evaluation report: HTML, plots and tables."""
