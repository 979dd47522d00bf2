"""From opened files to the rows, labels and ids of a `Dataset`."""
