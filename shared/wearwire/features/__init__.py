"""What a model reads of readings. Causal, and on numpy alone."""
