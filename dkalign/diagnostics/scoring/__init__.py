"""Scores of a model and of its unadapted counterpart, with intervals, from one pass."""
