"""Follow a folder of batches: predict, measure drift, adapt, and survive a crash."""
