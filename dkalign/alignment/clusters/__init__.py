"""C-GMCV (Samanta and Das, 2013): pair clusters across the domains, then map each pair."""
