# From the repository's root:  docker build -f cluster/Dockerfile -t REGISTRY/dkalign:0.2.0 .
# Python's minor version and Dask's release must be those of the machine that submits jobs.
ARG PYTHON=3.11
FROM python:${PYTHON}-slim

ARG DASK=dask
COPY pyproject.toml README.md /src/
COPY dkalign /src/dkalign
# LightGBM needs OpenMP, which the slim image lacks.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -r /var/lib/apt/lists
RUN pip install --no-cache-dir "/src[s3]" "${DASK}" && rm -r /src \
    && useradd --uid 1000 --create-home dask

ENV GLIBC_TUNABLES=glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=67108864
USER 1000
WORKDIR /home/dask
CMD ["dkalign", "--help"]
