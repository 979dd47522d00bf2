"""Reach a cluster or start one, check it, and explain its faults."""
