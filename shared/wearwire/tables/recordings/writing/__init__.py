"""Readings as EDF+, BDF+ or WFDB records, for the field's viewers."""
