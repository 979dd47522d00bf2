"""Models that fit weighted rows and score rows."""
