"""Cross-validation, metrics, reports and the papers' tables."""
