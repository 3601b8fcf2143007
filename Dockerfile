# docker build --target serve  -t latentry-serve  .    the service, with no torch
# docker build --target worker -t latentry-worker .    runs retraining jobs
#
# Add `--build-arg RUNTIME=gpu` for NVIDIA GPUs. CUDA and cuDNN come as wheels, so the base is the same.

ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS environment
ENV PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
RUN python -m venv /opt/latentry
COPY constraints.txt .

FROM environment AS serve-environment
ARG RUNTIME=cpu
COPY . .
RUN --mount=type=cache,target=/root/.cache/pip \
    /opt/latentry/bin/pip install --constraint constraints.txt ".[${RUNTIME}]"

FROM environment AS worker-environment
ARG RUNTIME=cpu
# The usual torch for Linux brings gigabytes of CUDA, so the CPU image takes its makers' CPU build first.
ARG TORCH_CPU_SOURCE="--index-url https://download.pytorch.org/whl/cpu"
RUN --mount=type=cache,target=/root/.cache/pip \
    if [ "${RUNTIME}" = cpu ]; then \
        /opt/latentry/bin/pip install --constraint constraints.txt --no-deps ${TORCH_CPU_SOURCE} torch; \
    fi
COPY . .
RUN --mount=type=cache,target=/root/.cache/pip \
    /opt/latentry/bin/pip install --constraint constraints.txt ".[${RUNTIME},train,hub]"

FROM ${BASE} AS runtime
RUN useradd --uid 10001 --create-home latentry && install --directory --owner latentry --mode 700 /store
ENV PATH=/opt/latentry/bin:${PATH} \
    PYTHONUNBUFFERED=1 \
    LATENTRY_STORE=/store
USER 10001
WORKDIR /home/latentry
ENTRYPOINT ["latentry"]

FROM runtime AS worker
COPY --from=worker-environment /opt/latentry /opt/latentry
HEALTHCHECK --interval=30s --timeout=10s --start-period=10s \
    CMD ["python", "-c", "import os, redis; redis.from_url(os.environ['LATENTRY_REDIS']).ping()"]
CMD ["worker"]

FROM runtime AS serve
COPY --from=serve-environment /opt/latentry /opt/latentry
# The service refuses to start on this address unless it is given keys.
ENV LATENTRY_HOST=0.0.0.0 \
    LATENTRY_PORT=8000
EXPOSE 8000 8001
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import os, urllib.request as r; r.urlopen('http://127.0.0.1:%s/readyz' % os.environ['LATENTRY_PORT'])"]
CMD ["serve"]
