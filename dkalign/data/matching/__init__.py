"""Match features by name: one way for files, data frames and AnnData objects."""
