"""For a fitted model of any method: what to compare it with, and which labels it needs."""
