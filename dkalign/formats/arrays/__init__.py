"""Matrices of numbers, dense or sparse."""
