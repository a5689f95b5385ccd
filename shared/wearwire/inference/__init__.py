"""Scoring with a saved model, on numpy alone."""
