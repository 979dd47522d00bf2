"""Show what a model did to the domains, and how a stream has drifted."""
