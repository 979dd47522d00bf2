"""Jobs that a worker drives, so that they outlive the client that submitted them."""
