"""Active learning, and label export and import for spreadsheets and Label Studio."""
