# One image for the commands, MLflow's two servers and Ray's nodes. Build it from the project's root.
FROM python:3.14-slim-trixie

# KubeRay's health probes run wget. Triton compiles a C extension when it first launches a kernel.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev wget \
    && rm -rf /var/lib/apt/lists/*

# Some Kubernetes device plugins mount the NVIDIA driver here and do not run ldconfig.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64

COPY . /opt/mvpqa
RUN pip install --no-cache-dir uv \
    && UV_PROJECT_ENVIRONMENT=/usr/local uv sync --project /opt/mvpqa --frozen --extra cluster \
        --no-dev --no-editable --no-cache --inexact --compile-bytecode

# With that file in its home, a Ray head does not ask cloud metadata addresses where it is running.
RUN useradd --create-home --uid 1000 mvp \
    && echo '{}' > /home/mvp/ray_bootstrap_config.yaml \
    && install --directory --owner mvp /data /artifacts /work
ENV MVP_HOME=/data/mvpqa \
    HF_HOME=/data/huggingface \
    MLFLOW_DISABLE_TELEMETRY=true \
    RAY_USAGE_STATS_ENABLED=0
USER 1000
WORKDIR /work
CMD ["mvp", "--help"]
