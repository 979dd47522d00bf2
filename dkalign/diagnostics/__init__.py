"""Question a fitted model: its estimate, novelty, intervals and scores."""
