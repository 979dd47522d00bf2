"""Fit the default's selector and its estimate."""
