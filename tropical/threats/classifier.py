"""Any model, seen as compiled functions from flat inputs to logits and their gradients."""

import functools
import inspect
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from tropical import backend, layers
from tropical.backend import Tensor

#: A loss maps logits and labels to one number an example.
Loss = Callable[[Tensor, Tensor], Tensor]

_TINY = 1e-35
_CURE = "pass a model that returns its logits, the values before the softmax or sigmoid"
_FUSIBLE = (keras.layers.MaxPooling2D, "call"), (keras.layers.Conv2D, "convolution_op")


def _layers(model: Any) -> list[keras.Layer]:
    return model._flatten_layers() if isinstance(model, keras.Layer) else []


def _squashers(model: Any) -> list[tuple[Any, str]]:
    """Where a model may turn logits into probabilities, last first, as (object, attribute)."""
    found = [(module, "forward") for module in backend.squashing_modules(model)]
    for layer in _layers(model):
        if isinstance(layer, keras.layers.Softmax):
            found.append((layer, "call"))
        elif getattr(layer, "activation", None) in (keras.activations.softmax, keras.activations.sigmoid):
            found.append((layer, "activation"))
    return found[::-1]


def _unchanged(inputs: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return inputs


def _fused(call: Callable[..., Tensor], source: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return backend.fuse(call(*args, **kwargs), source)


@contextmanager
def _replaced(owner: Any, attribute: str, function: Callable[..., Tensor]) -> Iterator[None]:
    own = vars(owner).get(attribute)
    object.__setattr__(owner, attribute, function)
    try:
        yield
    finally:
        if own is None:
            object.__delattr__(owner, attribute)
        else:
            object.__setattr__(owner, attribute, own)


def _squash(logits: np.ndarray) -> np.ndarray:
    if logits.shape[1] == 1:
        return (1 + np.tanh(logits / 2)) / 2
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


class Classifier:
    """A Keras model, torch module or callable, with its softmax taken off and in inference mode.

    Get one from :func:`~tropical.threats.check`. The last few are kept, so that nothing is traced twice.
    """

    _recent: ClassVar[deque[Classifier]] = deque(maxlen=8)

    def __init__(self, model: Any, probe: np.ndarray) -> None:
        self.model, self.shape = model, probe.shape[1:]
        self._bypass: tuple[Any, str] | None = None
        self._compiled: dict[Any, Callable[..., Any]] = {}
        self._on_cpu = False
        with backend.no_gradients(), layers.smoothed(1.0) as called:
            try:
                output = self._call(backend.tensor(probe))
            except TypeError, RuntimeError:  # how NumPy, and a module on the CPU, refuse a GPU's tensor
                if not backend.gpus():
                    raise
                self._on_cpu = True
                output = self._call(backend.tensor(probe))
        #: Whether the model has a tropical layer, and whether it works in tensors rather than in NumPy.
        self.tropical, self.native = bool(called), ops.is_tensor(output)
        self.differentiable = self.native and backend.is_differentiable(self._call, backend.tensor(probe))
        dtype = keras.backend.standardize_dtype(output.dtype) if self.native else "float32"
        #: The share of the logits' size by which they may change with the batch size.
        self.precision = {"float16": 2e-3, "bfloat16": 1.6e-2}.get(dtype, 2e-5)
        self._output = self._eager(probe)
        if not self._agree(self._output, self._eager(probe)):
            raise ValueError(
                "the model's output is random: two calls on the same input disagree. Turn off dropout and "
                "noise, or fix their seed; these attacks would overrate a randomised model"
            )
        self.classes = max(self._output.shape[1], 2)
        self._logarithm = self._find_logits(probe)

    @classmethod
    def of(cls, model: Any, probe: np.ndarray | None = None) -> Classifier:
        """The classifier for a model. With a probe, it is made anew if the model has changed its code."""
        same = [c for c in cls._recent if c.model is model or (inspect.ismethod(model) and c.model == model)]
        found = same[0] if same else None
        if found:
            cls._recent.remove(found)
        if probe is not None and not (found and found._is_current(probe)):
            found = cls(model, probe)
        if found is None:
            raise ValueError("this model has not been through threats.check")
        cls._recent.append(found)
        return found

    def _is_current(self, probe: np.ndarray) -> bool:
        """Compiled code sees new weights, but not a new layer or a variable that was bound again."""
        if probe.shape[1:] != self.shape or not self.native:
            return False
        output = self._eager(probe)
        if self._bypass not in [None, *_squashers(self.model)] or self._logarithm != (
            self._bypass is None and self._are_probabilities(output)
        ):
            return False
        with backend.no_gradients(), backend.full_precision():
            fresh = backend.array(self.forward(backend.tensor(probe)))
        return self._agree(fresh, backend.array(self.logits(probe.reshape(len(probe), -1))))

    def _agree(self, a: np.ndarray, b: np.ndarray) -> bool:
        return a.shape == b.shape and bool(np.abs(a - b).max() <= self.precision * np.abs(a).max())

    def _call(self, x: Tensor, training: bool = False) -> Tensor:
        x = backend.on_cpu(x) if self._on_cpu else x
        with backend.inference(self.model):
            output = (
                self.model(x, training=training) if isinstance(self.model, keras.Layer) else self.model(x)
            )
        if isinstance(output, dict | list | tuple):
            outputs = keras.tree.flatten(output)
            if len(outputs) != 1:
                raise ValueError(
                    f"the model has {len(outputs)} outputs; wrap it so that it returns only logits"
                )
            return outputs[0]
        return output

    def _eager(self, x: np.ndarray) -> np.ndarray:
        with backend.no_gradients(), backend.full_precision():
            output = backend.array(ops.cast(backend.tensor(self._call(backend.tensor(x))), "float32"))
        if output.ndim not in (1, 2) or len(output) != len(x):
            raise ValueError(
                f"the model must return shape (images, classes), but gave {output.shape} for {len(x)}"
            )
        return self.finite(output.reshape(len(x), -1))

    def _are_probabilities(self, output: np.ndarray) -> bool:
        last = self.model.layers[-1] if isinstance(self.model, keras.Model) and self.model.layers else None
        if hasattr(self.model, "outputs") and getattr(last, "activation", None) is keras.activations.linear:
            return False
        in_range = output.min() >= 0 and output.max() <= 1
        summed = output.shape[1] == 1 or np.abs(output.sum(axis=1) - 1).max() <= 10 * self.precision
        return bool(in_range and summed)

    def _find_logits(self, probe: np.ndarray) -> bool:
        """Bypass the layer that makes probabilities. Return whether a logarithm has to stand in for that."""
        if not self._are_probabilities(self._output):
            return False
        for candidate in _squashers(self.model):
            with _replaced(*candidate, _unchanged):
                logits = self._eager(probe)
            if self._agree(self._output, _squash(logits)):
                self._bypass = candidate
                return False
        return True

    @staticmethod
    def finite(logits: np.ndarray) -> np.ndarray:
        """Refuse outputs that ``argmax`` would silently call class 0."""
        if not np.isfinite(logits).all():
            raise ValueError("the model's outputs hold NaN or infinite values, so it predicts no class")
        return logits

    def check_saturation(self, logits: np.ndarray) -> None:
        """Refuse probabilities that have rounded to 0, from which no logits can be recovered."""
        if self._logarithm and logits.min() <= np.log(10 * _TINY):
            raise ValueError(
                f"the model's probabilities saturate at 0 or 1, which hides its gradients; {_CURE}"
            )

    def forward(self, x: Tensor, training: bool = False) -> Tensor:
        """Float32 logits of shape (n, classes), for a tensor in the model's own shape. Not compiled."""
        with ExitStack() as changes:
            if self._bypass:
                changes.enter_context(_replaced(*self._bypass, _unchanged))
            for layer in _layers(self.model) if backend.can_fuse(x) else ():
                for kind, method in _FUSIBLE:
                    if isinstance(layer, kind):
                        faster = functools.partial(_fused, getattr(layer, method), x)
                        changes.enter_context(_replaced(layer, method, faster))
            output = ops.cast(backend.tensor(self._call(x, training)), "float32")
        if self._output.shape[1] == 1:
            output = ops.reshape(output, (-1, 1))
            output = ops.concatenate(
                [1 - output if self._logarithm else ops.zeros_like(output), output], axis=1
            )
        return ops.log(ops.maximum(output, _TINY)) if self._logarithm else output

    def _flat(self, x: Tensor) -> Tensor:
        return self.forward(ops.reshape(x, (-1, *self.shape)))

    def compiled(self, key: Any, function: Callable[..., Any]) -> Callable[..., Any]:
        """Compile a function that calls this model, once for each key.

        It runs without TF32, whose rounding changes with the batch: a search would stop at points that are
        no longer misclassified when they are graded.
        """
        if not self.native:
            return lambda *arguments: function(*map(backend.tensor, arguments))
        if key not in self._compiled:
            self._compiled[key] = backend.full_precision()(backend.compile(function))
        return self._compiled[key]

    def logits(self, x: Tensor) -> Tensor:
        """Logits for rows of flattened inputs."""
        with backend.no_gradients():
            return self.compiled("logits", self._flat)(x)

    def gradient(self, loss: Loss, x: Tensor, y: Tensor, temperature: Tensor = None) -> tuple[Tensor, Tensor]:
        """Logits, and the gradient of ``loss(logits, y)`` in the flattened inputs, with 0 in place of NaN.

        With a temperature, tropical layers pass back the gradient of :func:`~tropical.layers.smoothed`.
        """
        if not self.differentiable:
            return self.logits(x), ops.zeros_like(backend.tensor(x))

        def run(x: Tensor, y: Tensor, *temperature: Tensor) -> tuple[Tensor, Tensor]:
            def value(x: Tensor) -> tuple[Tensor, Tensor]:
                with layers.smoothed(*temperature) if temperature else nullcontext():
                    logits = self._flat(x)
                return loss(logits, y), logits

            (_, logits), gradient = backend.input_gradient(value, x)
            return logits, ops.where(ops.isfinite(gradient), gradient, 0.0)

        smooth = (temperature,) if self.tropical and temperature is not None else ()
        return self.compiled((loss, len(smooth)), run)(x, y, *smooth)
