"""CORAL, GMCV and C-GMCV: maps between covariances of the columns themselves."""
