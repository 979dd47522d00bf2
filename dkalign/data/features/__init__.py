"""From batches of cells to a model's features and labels."""
