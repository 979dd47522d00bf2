"""Mathematics on arrays in memory. Knows NumPy and SciPy only."""
