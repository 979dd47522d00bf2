"""Write the answers beside their rows."""
