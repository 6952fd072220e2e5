# The training image, in which every Kubeflow component runs. Build it from the checkout's root.
# BASE is a Debian or Ubuntu image with Python 3.14. CUDA=1 adds NVIDIA's libraries; the driver is the node's.
ARG BASE=python:3.14-slim

# gensim has no wheel for Python 3.14. The compiler that builds it stays out of the final image.
FROM ${BASE} AS gensim
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends g++
COPY tools/gensim /source
RUN python3 -m venv /tmp/pip && /tmp/pip/bin/pip wheel --quiet --no-deps --wheel-dir /wheels /source

FROM ${BASE}

ARG CUDA=
RUN --mount=type=bind,target=/source --mount=type=bind,from=gensim,source=/wheels,target=/wheels \
    python3 -m venv /tmp/uv && /tmp/uv/bin/pip install --quiet --no-cache-dir uv==0.14.1 \
    && python3 -m venv --without-pip /opt/venv \
    && /tmp/uv/bin/uv pip install --quiet --no-cache --compile-bytecode --python /opt/venv \
        --no-sources /wheels/gensim-*.whl \
        --constraint /source/requirements.lock "/source[all]" ${CUDA:+--requirement=/source/components/cuda.lock} \
    && rm -r /tmp/uv \
    && mkdir /app && cp -r /source/components /source/pipelines /app \
    && if [ -d /source/networks ]; then cp -r /source/networks /app; fi \
    && chmod -R a+rX /app && useradd --uid 10001 --create-home moodvane

ARG GIT_COMMIT=
ENV PATH=/opt/venv/bin:$PATH PYTHONPATH=/app PYTHONUNBUFFERED=1 MOODVANE_GIT_COMMIT=${GIT_COMMIT}
USER 10001
WORKDIR /app
CMD ["moodvane", "--help"]
