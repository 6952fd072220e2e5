"""XLA compilation and differentiation under TensorFlow and JAX, which Keras' API does not cover.

A function reads and assigns Keras variables under both. JAX compiles only pure functions, so there the
values of `variables` are passed in and out around it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import keras
from keras import ops

from moodvane.architectures.nn.sequence import Tensor

Function = Callable[..., Any]


def compile_function(function: Function, variables: Sequence[keras.Variable]) -> Function:
    """Compile `function`, which reads `variables` and assigns none of them."""
    if keras.backend.backend() == "tensorflow":
        return _compile_with_tensorflow(function)
    import jax

    compiled = jax.jit(lambda values, *arguments: _call_stateless(function, variables, values, *arguments)[1])
    return lambda *arguments: compiled([variable.value for variable in variables], *arguments)


def compile_loop(step: Function, variables: Sequence[keras.Variable], output_size: int) -> Function:
    """Compile `loop(count, *arguments)`, which sums the vector `step(index, *arguments)` over `range(count)`.

    `step` may assign `variables`. `count` is a tensor, so a new value causes no compilation.
    """
    if keras.backend.backend() == "tensorflow":
        return _compile_with_tensorflow(
            lambda count, *arguments: ops.fori_loop(
                0, count, lambda index, total: total + step(index, *arguments), ops.zeros(output_size)
            )
        )
    import jax

    @partial(jax.jit, donate_argnums=0)  # Donation lets XLA update the variables in place.
    def run_stateless_loop(initial_values: list[Tensor], count: Tensor, *arguments: Any) -> Any:
        def run_step(index: Tensor, state: tuple[list[Tensor], Tensor]) -> tuple[list[Tensor], Tensor]:
            values, output = _call_stateless(step, variables, state[0], index, *arguments)
            return values, state[1] + output

        return ops.fori_loop(0, count, run_step, (initial_values, ops.zeros(output_size)))

    def run_loop(*arguments: Any) -> Tensor:
        values, total = run_stateless_loop([variable.value for variable in variables], *arguments)
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
        return total

    return run_loop


def compute_gradients(function: Function, tensors: list[Tensor]) -> tuple[list[Tensor], Any]:
    """Return the gradients of `loss` and the `auxiliary` of `loss, auxiliary = function(tensors)`.

    `keras.ops.grad` has no auxiliary output, so it would need a second forward pass.
    """
    if keras.backend.backend() == "jax":
        import jax

        return jax.grad(function, has_aux=True)(tensors)
    import tensorflow as tf

    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(tensors)
        loss, auxiliary = function(tensors)
    gradients = tape.gradient(loss, tensors, unconnected_gradients="zero")
    return list(map(tf.convert_to_tensor, gradients)), auxiliary


def disable_uncompilable_kernels(model: keras.Model) -> None:
    """Turn off cuDNN in the recurrent layers of `model`, except under JAX on a GPU, where it compiles."""
    if keras.backend.backend() == "tensorflow" or ops.zeros(1).device.platform != "gpu":
        for layer in model._flatten_layers():  # Keras has no public way to list nested layers.
            if isinstance(layer, keras.layers.LSTM | keras.layers.GRU):
                layer.use_cudnn = False


def _compile_with_tensorflow(function: Function) -> Function:
    import tensorflow as tf

    return tf.function(function, jit_compile=True, autograph=False)


def _call_stateless(
    function: Function, variables: Sequence[keras.Variable], values: Sequence[Tensor], *arguments: Any
) -> tuple[list[Tensor], Any]:
    """Call `function` with `variables` set to `values`, and return their new values and its result."""
    with keras.StatelessScope(list(zip(variables, values, strict=True))) as scope:
        result = function(*arguments)
    return list(map(scope.get_current_value, variables)), result
