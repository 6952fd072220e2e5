"""Training of tiny networks with the device step. Run as a module, since a process has one Keras backend."""

import pickle
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np

from moodvane.settings.schema import Settings
from moodvane.training import plan
from moodvane.training.learners.base import Examples, FitResult, LearnerContext
from moodvane.training.learners.registry import get_model_spec
from moodvane.training.neural.runtime import get_backend_name, initialize_backend
from tests.support.networks import FAST_TRAIN_SETTINGS, LABELS, TEST, TRAIN, VALIDATION, NetworkUnderTest

UNSEEN = Examples([*VALIDATION.texts, *TEST.texts], np.concatenate([VALIDATION.targets, TEST.targets]))
DETERMINISTIC_OPTIONS = {"cgwelstm": {"dropout": 0}, "tree-bilstm": {"dropout": 0}, "han": {}, "encoder": {}}
"""Options under which a network draws no random numbers, so that both steps follow one trajectory.

These cover every layer that has a kernel for static shapes, and train in float32 with XLA. The others train
in bfloat16 under JAX, and without XLA under TensorFlow.
"""
EXPORTED = ("cgwelstm", "encoder")


class _ConvergedError(Exception):
    pass


def create_learner(name, checkpoint):
    """Return the learner and the contender of `name`, validated on `UNSEEN`."""
    if name != "encoder":
        subject = NetworkUnderTest.create_tiny(name, UNSEEN, **DETERMINISTIC_OPTIONS.get(name, {}))
        return subject.learner, subject.contender
    initialize_backend("cpu")
    entry = {
        "options": {"model": str(checkpoint), "dropout": 0, "layers": 1},
        "train": FAST_TRAIN_SETTINGS | {"learning_rate": 0.01},
    }
    (contender,) = (c for c in plan.resolve_contenders(Settings(contenders={name: entry})) if c.name == name)
    spec, dataset = get_model_spec(name), SimpleNamespace(labels=LABELS, language="en")
    context = LearnerContext(spec.architecture, dataset, TRAIN, UNSEEN)
    learner = spec.learner_class.from_context(contender, context)
    return learner, contender


def train_until_converged(learner, contender, network, on_device):
    """Train until the training loss is low, and return the metrics of each epoch."""
    from moodvane.training.neural.trainer import train_network

    def record_epoch(metrics):
        history.append(metrics)
        if metrics.loss < 0.1:
            raise _ConvergedError

    history, splits = [], (learner.trainer.train, learner.trainer.validation)
    with suppress(_ConvergedError):
        train_network(network, *splits, np.array([0.8, 1.2]), contender, record_epoch, on_device=on_device)
    return history


def _trace_only(function):
    """Trace `function` without optimizing it: TensorFlow takes several seconds per network to compile."""
    import tensorflow as tf

    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    return tf.function(function, autograph=False)


def _train_on_device(name, checkpoint):
    learner, contender = create_learner(name, checkpoint)
    from moodvane.training.neural import xla
    from moodvane.training.neural.device_step import DeviceTrainStep

    if name == "cgwelstm-v1":
        contender = contender.apply_hyperparameters({"word_dropout": 0.02})
    is_jax, is_deterministic = get_backend_name() == "jax", name in DETERMINISTIC_OPTIONS
    network = learner.trainer.build_network(contender, mixed_precision=is_jax and not is_deterministic)
    initial_weights, compute_logits = network.get_weights(), DeviceTrainStep.compute_logits
    with (
        mock.patch.object(
            DeviceTrainStep, "compute_logits", autospec=True, side_effect=compute_logits
        ) as spy,
        nullcontext()
        if is_deterministic
        else mock.patch.object(xla, "_compile_with_tensorflow", _trace_only),
    ):
        history = train_until_converged(learner, contender, network, on_device=True)
    step, posts = spy.call_args.args
    weights, should_export = step.get_weights(), is_jax and name in EXPORTED
    return SimpleNamespace(
        initial_weights=initial_weights,
        history=history,
        weights=weights,
        logits=step.compute_logits(posts),
        graph=learner.export(contender, FitResult(weights, None)).onnx if should_export else None,
    )


if __name__ == "__main__":
    directory, *names = sys.argv[1:]
    for network_name in names:
        result = _train_on_device(network_name, Path(directory).parent / "checkpoint")
        Path(directory, network_name).write_bytes(pickle.dumps(result))
