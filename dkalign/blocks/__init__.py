"""Row-chunked data, passes over it and the memory plan. Knows Dask."""
