"""The baselines and comparators: scikit-learn fits them, and plain arrays predict."""
