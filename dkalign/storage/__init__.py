"""Where bytes live: locations, atomic writes, Zarr stores and temporary folders."""
