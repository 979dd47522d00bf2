"""Readers, writers and the model format."""
