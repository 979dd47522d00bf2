"""Reproduce the tables and figures of the two papers that dkalign implements."""
