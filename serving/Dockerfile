# The serving image, which has no TensorFlow. Build it from the checkout's root.
# BASE is any image with Python 3.14.
ARG BASE=python:3.14-slim
FROM ${BASE}

# Excludes the packages for file reading, reports, training, building and downloads, other languages' lemmas,
# and the built-in model.
# The last step verifies that the server still imports, and compiles bytecode for only those modules.
RUN --mount=type=bind,target=/source \
    python3 -m venv /tmp/uv && /tmp/uv/bin/pip install --quiet --no-cache-dir uv==0.14.1 \
    && python3 -m venv --without-pip /opt/venv \
    && printf '%s\n' scipy fastexcel xlsxwriter grpcio-tools pillow huggingface-hub aiohttp \
        pygments websockets plotly narwhals > /tmp/uv/unused.txt \
    && /tmp/uv/bin/uv pip install --quiet --no-cache --python /opt/venv --excludes /tmp/uv/unused.txt \
        --constraint /source/requirements.lock "/source[serve]" \
    && cd /opt/venv/lib/python3*/site-packages \
    && rm -r /tmp/uv pandas/tests numpy/*/tests onnxruntime/capi/libonnxruntime.so.* onnxruntime/transformers \
        onnxruntime/quantization onnxruntime/tools symspellpy/frequency_bigram* \
        moodvane/builtin/market moodvane/builtin/*.csv \
    && find simplemma -name '*.plzma' ! -name en.plzma ! -name tr.plzma -delete \
    && PYTHONDONTWRITEBYTECODE= /opt/venv/bin/python -c \
        "import moodvane.cli, moodvane.serving.server, moodvane.serving.metrics, \
        simplemma, symspellpy, tokenizers"

ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
EXPOSE 8080 8081
ENTRYPOINT ["moodvane"]
CMD ["serve", "--model=/mnt/models", "--host=0.0.0.0"]
