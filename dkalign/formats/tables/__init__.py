"""Tables whose cells have types."""
