"""One way in: files, frames, arrays and AnnData become a `Dataset`."""
