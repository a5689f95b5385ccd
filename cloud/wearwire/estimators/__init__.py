"""The papers' learners as scikit-learn estimators."""
