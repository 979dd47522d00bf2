"""The methods, as short recipes over chunked rows."""
