"""What every method shares: the problem, the fitted model, fitting and adapting."""
