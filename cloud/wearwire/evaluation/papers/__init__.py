"""The five papers' tables: what each claims, and what its protocol and an honest one measure.

The protocols that leak live here and nowhere else.
"""
