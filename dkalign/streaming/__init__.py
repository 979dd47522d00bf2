"""Follow a stream of batches and labels: predict, measure drift, adapt, and survive a crash."""
