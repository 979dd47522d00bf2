"""Kernel ridge regression whose landmarks grow with the rows."""
