"""From each format's document to the next one's. A migration builds none of today's classes."""
