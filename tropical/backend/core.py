"""Gradients, compilation and tensors, in the same words for TensorFlow and PyTorch."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
from keras import ops

Tensor = Any
NAME = keras.backend.backend()

if NAME == "tensorflow":
    import tensorflow as tf
elif NAME == "torch":
    import torch
else:
    raise ImportError(
        f"attacks, certificates and training need KERAS_BACKEND=tensorflow or torch, not {NAME}"
    )


def compile(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function of arrays, tensors and numbers, once for all lengths of their first axes.

    Floats arrive as float32 and integers as int32. PyTorch runs the function as it is. TensorFlow makes a
    graph, without XLA, which is slower at max pooling on a CPU.
    """
    graphs: dict[tuple[Any, ...], Callable[..., Any]] = {}

    @functools.wraps(function)
    def run(*arguments: Any) -> Any:
        tensors = [tensor(argument) for argument in arguments]
        if NAME == "torch":
            with _set(
                [torch.backends.cudnn], "deterministic", True
            ):  # or a seed would not fix a GPU's result
                return function(*tensors)
        if not tf.executing_eagerly():
            return function(*tensors)
        key = tuple((t.dtype, t.ndim, *t.shape[1:]) for t in tensors)
        if key not in graphs:
            specs = [tf.TensorSpec([None, *t.shape[1:]] if t.ndim else [], t.dtype) for t in tensors]
            graphs[key] = tf.function(function, autograph=False).get_concrete_function(*specs)
        return graphs[key](*tensors)

    return run


def tensor(value: Any) -> Tensor:
    """A tensor of the back end, in 32 bits unless it is a tensor already."""
    if ops.is_tensor(value):
        return value
    array = np.asarray(value)
    dtype = {"f": "float32", "i": "int32", "u": "int32"}.get(array.dtype.kind, array.dtype)
    # PyTorch takes neither read-only arrays nor negative strides.
    array = np.require(array, dtype, ["C", "W"] if NAME == "torch" else None)
    return tf.convert_to_tensor(array) if NAME == "tensorflow" else ops.convert_to_tensor(array)


def array(value: Tensor) -> np.ndarray:
    """A tensor as a NumPy array of its own."""
    return np.array(value.detach().cpu().numpy() if NAME == "torch" else value.numpy())


def on_cpu(value: Tensor) -> Tensor:
    """A tensor that code on the CPU can read, and still differentiate. TensorFlow moves its own as needed."""
    return value.cpu() if NAME == "torch" else value


def input_gradient(function: Callable[[Tensor], Any], x: Tensor) -> tuple[Any, Tensor]:
    """Return ``function(x)`` and the gradient of its sum in ``x``, which is zero if it has none.

    If the function returns a tuple, its first item is differentiated.
    """
    output, (gradient,) = _differentiate(function, x, None)
    return output, ops.zeros_like(x) if gradient is None else gradient


def is_differentiable(function: Callable[[Tensor], Tensor], x: Tensor) -> bool:
    """Whether any path leads back from ``function(x)`` to ``x``. The function must return a tensor."""
    return _differentiate(function, x, None)[1][0] is not None


def weight_gradients(function: Callable[[], Any], variables: Sequence[Any]) -> tuple[Any, list[Tensor]]:
    """Like :func:`input_gradient`, for a function without arguments and the Keras variables that it reads."""
    output, gradients = _differentiate(lambda _: function(), None, [v.value for v in variables])
    return output, [ops.zeros_like(v) if g is None else g for v, g in zip(variables, gradients, strict=True)]


def _differentiate(
    function: Callable[[Tensor], Any], x: Tensor, sources: Any
) -> tuple[Any, Sequence[Tensor]]:
    if NAME == "tensorflow":
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(sources or [x])
            output = function(x)
        return output, tape.gradient(output[0] if isinstance(output, tuple) else output, sources or [x])
    with torch.enable_grad():
        if sources is None:
            x = x.detach().requires_grad_()
            sources = [x]
        output = function(x)
        total = (output[0] if isinstance(output, tuple) else output).sum()
    if not total.requires_grad:
        return output, [None] * len(sources)
    gradients = torch.autograd.grad(total, sources, allow_unused=True)
    return keras.tree.map_structure(torch.Tensor.detach, output), gradients


@contextmanager
def no_gradients() -> Iterator[None]:
    """Keep no record for a backward pass. Only PyTorch keeps one unasked."""
    if NAME == "tensorflow":
        yield
    else:
        with torch.no_grad():
            yield


@contextmanager
def full_precision() -> Iterator[None]:
    """Turn off TF32, with which recent NVIDIA GPUs round float32 products to ten bits."""
    if NAME == "tensorflow":
        before = tf.config.experimental.tensor_float_32_execution_enabled()
        switch = tf.config.experimental.enable_tensor_float_32_execution
        switch(False)
        try:
            yield
        finally:
            switch(before)
    else:
        backends: Any = torch.backends
        with _set([backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn], "fp32_precision", "ieee"):
            yield


@contextmanager
def _set(owners: Sequence[Any], name: str, value: Any) -> Iterator[None]:
    saved = [getattr(owner, name) for owner in owners]
    try:
        for owner in owners:
            setattr(owner, name, value)
        yield
    finally:
        for owner, before in zip(owners, saved, strict=True):
            setattr(owner, name, before)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed dropout for a while. On PyTorch, a layer with no seed of its own draws from torch's generator."""
    if NAME == "tensorflow":
        yield
    else:
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            yield


def _modules(model: Any) -> list[Any]:
    return list(model.modules()) if NAME == "torch" and isinstance(model, torch.nn.Module) else []


@contextmanager
def inference(model: Any) -> Iterator[None]:
    """Hold a plain torch module in evaluation mode. Keras models are told by an argument instead."""
    with _set([] if isinstance(model, keras.Layer) else _modules(model), "training", False):
        yield


def squashing_modules(model: Any) -> list[Any]:
    """The softmax and sigmoid modules inside a plain torch module."""
    return [m for m in _modules(model) if isinstance(m, torch.nn.Softmax | torch.nn.Sigmoid)]


def gpus() -> list[str]:
    """The names of the GPUs that the back end can use."""
    if NAME == "torch":
        return [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())]
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return [detail.get("device_name", "GPU") for detail in details]
