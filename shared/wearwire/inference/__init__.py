"""Scoring with a saved model, without the libraries that trained it.

A fitted method is a `steps.Chain` of small frozen dataclasses, each a function from one array to
the next. The estimators predict by the same steps, so each forward pass is written once.
`serialization.TYPES` lists the steps that a model file may hold.
"""
