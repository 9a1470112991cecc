# From the top of the repository: docker build -f deploy/Dockerfile -t coreg-dask:0.2.0 .
ARG BASE=python:3.14-slim
FROM $BASE

# numba keys its cache by processor. Naming one makes the cache fit every node, and not just the one that built it.
# x86-64-v3 is any x86 processor with AVX2. For Arm or older machines, build with --build-arg CPU=generic.
ARG CPU=x86-64-v3
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES="" PATH=/opt/coreg/bin:$PATH

COPY . /opt/source
RUN python3 -m venv /opt/coreg \
    && pip install --no-cache-dir "/opt/source[s3]" \
    && NUMBA_CACHE_DIR=/opt/coreg/kernels python /opt/source/deploy/image/compile_kernels.py \
    && chmod -R a+rX /opt/coreg/kernels \
    && install -m 755 /opt/source/deploy/image/entrypoint /opt/coreg/bin/entrypoint \
    && useradd --uid 10001 --no-create-home --home-dir /tmp coreg

# Only /tmp has to be writable.
ENV HOME=/tmp
USER 10001:10001
WORKDIR /tmp
ENTRYPOINT ["entrypoint"]
CMD ["coreg-dask", "--help"]
