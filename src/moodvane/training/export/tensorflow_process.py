"""Export under Keras' JAX backend. tf2onnx needs a TensorFlow graph, and a process has one backend.

The export therefore runs in a child process, and equal weights give the same graph under both backends.
"""

import io
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from moodvane.architectures.registry import Architecture, get_architecture
from moodvane.errors import InfrastructureError
from moodvane.text.featurizers.base import Featurizer
from moodvane.training.neural.runtime import get_backend_name, initialize_backend
from moodvane.utils.environment import silence_libraries


def run_under_tensorflow[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate `function` so that, under another backend, it runs on a copy of its arguments in a child."""

    @wraps(function)
    def call_function(*args: P.args, **kwargs: P.kwargs) -> R:
        if get_backend_name() == "tensorflow":
            return function(*args, **kwargs)
        _RequestPickler(request := io.BytesIO()).dump((call_function, args, kwargs))
        with TemporaryDirectory() as directory:
            result_path = Path(directory, "result.pickle")
            process = subprocess.run(
                [sys.executable, "-P", "-m", __name__, result_path],
                input=request.getvalue(),
                env=os.environ | {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": ""},
                check=False,
            )
            if process.returncode:
                raise InfrastructureError(
                    f"The TensorFlow process that exports the network exited with code {process.returncode}. "
                    'Check the available memory and the "train" extra, and run again.'
                )
            result = pickle.loads(result_path.read_bytes())
        if isinstance(result, Exception):
            raise result
        return result

    return call_function


class _RequestPickler(pickle.Pickler):
    def reducer_override(self, item: object) -> Any:
        if isinstance(item, Featurizer):  # Its cached tokenizer cannot be pickled.
            return type(item).model_validate_json, (item.model_dump_json(),)
        if isinstance(item, Architecture):  # A builder in `networks/` is in no importable module.
            return get_architecture, (item.name,)
        return NotImplemented


def _run_request(result_path: Path) -> None:
    silence_libraries()
    initialize_backend("cpu")
    try:
        function, args, kwargs = pickle.load(sys.stdin.buffer)
        result = function(*args, **kwargs)
    except Exception as error:
        result = error
    result_path.write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    _run_request(Path(sys.argv[1]))
