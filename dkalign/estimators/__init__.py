"""The scikit-learn surface: validate, call down, keep the result."""
