"""The only code that names TensorFlow or PyTorch: take a gradient, compile a function."""

from tropical.backend.core import (
    NAME,
    Tensor,
    array,
    compile,
    full_precision,
    gpus,
    inference,
    input_gradient,
    is_differentiable,
    no_gradients,
    on_cpu,
    seeded,
    squashing_modules,
    tensor,
    weight_gradients,
)
from tropical.backend.fusion import can_fuse, fuse

__all__ = [
    "NAME",
    "Tensor",
    "array",
    "can_fuse",
    "compile",
    "full_precision",
    "fuse",
    "gpus",
    "inference",
    "input_gradient",
    "is_differentiable",
    "no_gradients",
    "on_cpu",
    "seeded",
    "squashing_modules",
    "tensor",
    "weight_gradients",
]
