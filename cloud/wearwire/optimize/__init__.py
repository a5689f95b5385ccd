"""Derivative-free optimisers with one ask/tell interface."""
