"""A trained ensemble as an ordinary Keras model, which loads without this package."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from mlp_research.data.encoding import Encoded
from mlp_research.errors import UserError
from mlp_research.networks.architecture import Architecture, Weights
from mlp_research.networks.backend import Tensor, jit, keras, ops
from mlp_research.networks.layers import WAVE_HEIGHT, wave
from mlp_research.networks.stack import Floats


def build_model(network: Architecture, members: Sequence[Weights], scale: float) -> keras.Model:
    """Maps `Encoded`'s arrays, by name, to the members' mean probabilities or mean output.

    A regression's output is multiplied by `scale`.
    """
    inputs = {"dense": keras.Input((network.n_dense,), name="dense")}
    if network.n_ranks:
        inputs["ranks"] = keras.Input((network.n_ranks,), name="ranks")
    if network.n_levels:
        inputs["codes"] = keras.Input((len(network.n_levels),), dtype="int32", name="codes")
    outputs = [_member(network, weights, inputs) for weights in members]
    mean = keras.layers.Average()(outputs) if len(outputs) > 1 else outputs[0]
    if network.n_outputs == 1:
        mean = keras.layers.Rescaling(scale)(mean)
    return keras.Model(inputs, mean)


def load_model(path: Path) -> keras.Model:
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except (TypeError, ValueError) as error:
        raise UserError(
            f"{path} cannot be loaded without running code of its own, such as a Lambda layer or "
            f"a class that is not Keras's, or it is damaged: {str(error).splitlines()[0]}"
        ) from None


def apply_model(model: keras.Model, encoded: Encoded) -> Floats:
    return ops.convert_to_numpy(model({name: getattr(encoded, name) for name in model.input}))


def compiled_model(model: keras.Model) -> Callable[[Encoded], Floats]:
    """As `apply_model` but several times faster, for inputs that all have one number of rows."""
    # By its whole configuration: stored models share names, and TensorFlow would mix them up.
    call = jit(lambda inputs: model(inputs), model.to_json())
    return lambda encoded: ops.convert_to_numpy(
        call({name: ops.convert_to_tensor(getattr(encoded, name)) for name in model.input})
    )


def _member(network: Architecture, w: Weights, inputs: dict[str, Tensor]) -> Tensor:
    parts, kernels = [inputs["dense"]], [w["kernel_dense"] * w.get("scale_dense", 1)]
    if network.n_ranks:
        # Each rank feeds only its own waves, so the kernel is a row of diagonal blocks.
        blocks = np.eye(network.n_ranks)[:, None] * w["frequency"]
        turns = _dense(inputs["ranks"], blocks.reshape(network.n_ranks, -1), w["phase"], None)
        kernel = WAVE_HEIGHT * w["kernel_waves"] * w.get("scale_waves", 1)
        parts.append(wave(turns))
        kernels.append(kernel.reshape(-1, kernel.shape[-1]))
    for i, n_levels in enumerate(network.n_levels):
        layer = keras.layers.Embedding(n_levels + 1, network.d_embedding)
        parts.append(layer(inputs["codes"][:, i]))
        layer.set_weights([w[f"embedding_{i}"]])
    kernels += [w["kernel_codes"]] if network.n_levels else []

    h = keras.layers.Concatenate()(parts) if len(parts) > 1 else parts[0]
    last = "softmax" if network.n_outputs > 1 else None
    for i in range(network.depth + 1):
        kernel = w[f"kernel_{i}"] if i else np.concatenate(kernels)
        h = _dense(h, kernel, w[f"bias_{i}"], network.activation if i < network.depth else last)
    return h


def _dense(x: Tensor, kernel: Floats, bias: Floats, activation: str | None) -> Tensor:
    # Left to Keras, the first would be called "dense", as an input is.
    name = f"layer_{keras.backend.get_uid('layer')}"
    layer = keras.layers.Dense(kernel.shape[1], activation, kernel_initializer="zeros", name=name)
    output = layer(x)
    layer.set_weights([kernel, bias.ravel()])
    return output
