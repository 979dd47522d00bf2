"""Read what can be read of a delivery, and set the other rows aside."""
