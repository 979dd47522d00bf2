"""Any number of domains: their names, their moments, and the map that each has of its own."""
