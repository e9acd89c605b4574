"""Cross-validation, validation, metrics and the report."""
