"""Receive, score, learn, alert, commit, receipt."""
