"""Whole jobs on files, and the clusters that they run on."""
