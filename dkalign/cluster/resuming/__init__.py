"""Checkpoints of finished passes, from which an interrupted fit resumes."""
