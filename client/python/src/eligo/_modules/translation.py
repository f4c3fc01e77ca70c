"""From a module to a job's `model`, which has been checked against the module."""

import copy
from dataclasses import dataclass
from typing import Any

import safetensors.numpy
import torch
from torch import Tensor

from eligo._modules import inputs, interpreter, probes
from eligo._modules.graph import Graph, Place, Untranslatable, Value
from eligo._modules.tracer import Tracer, plain_attention

# A dimension is known for the batch by its size, so that is a prime which the module has nowhere.
_BATCHES = (29, 31, 37, 41, 43, 47)
_OTHER_BATCH = 6
_TOLERANCE = 1e-3  # Of the largest feature. A wrong translation is off by far more.


@dataclass(frozen=True)
class Translation:
    graph: dict[str, Any]  # An eligo.v1.GraphSpec.
    weights: bytes  # The file for `model.weights`.
    masks: list[dict[str, Any]]  # `normalize.masks`


def translate(module: Any, space: dict[str, Any], history: int | None) -> Translation:
    """Leaves the module as it is. Raises Untranslatable."""
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module or a dict, not {module!r}")
    # The copy is made in inference mode too, or the tracer could not stand in for its views.
    with torch.random.fork_rng(devices=[]), torch.inference_mode(), torch.device("cpu"):
        try:
            own = copy.deepcopy(module).cpu().float()
        except (TypeError, RuntimeError) as error:
            raise Untranslatable(f"copy.deepcopy fails on it: {error}") from error
        return _Translator(own, space, history).run()


class _Translator:
    def __init__(self, module: Any, space: dict[str, Any], history: int | None) -> None:
        self._module = module
        self._space, self._history = space, history
        self._arrays = inputs.arrays_of(space, history)

    def run(self) -> Translation:
        self._call(probes.draw(self._arrays, 2, 0, zeros=False))  # Lazy layers get their shapes.
        state = {key: buffer.clone() for key, buffer in self._module.named_buffers()}
        shapes = [
            each.shape for each in (*self._arrays, *self._module.parameters(), *state.values())
        ]
        sizes = {size for shape in shapes for size in shape}
        batch = next((b for b in _BATCHES if all(size % b for size in sizes)), _BATCHES[-1])
        tracer, heads = self._trace(batch, set())
        if loose := tracer.weights.with_several_uses():
            tracer, heads = self._trace(batch, loose)
        for key, buffer in self._module.named_buffers():
            if not torch.equal(buffer, state[key]):
                raise Untranslatable(
                    f"it changes its buffer {key!r} as it runs; call module.eval()"
                )

        graph = tracer.graph
        described = tracer.weights.describe_state()
        if bad := [name for name, values in graph.tensors.items() if not values.isfinite().all()]:
            raise Untranslatable(f"its tensor {bad[0]!r} holds NaN or infinity")
        arrays = {name: values.contiguous().numpy() for name, values in graph.tensors.items()}
        weights = safetensors.numpy.save(arrays)

        self._shake()
        self._check(graph, heads)
        masks = probes.find_masks(graph, self._arrays, heads)
        scaled = self._scale_images(graph)
        origin = {"state": described, "scaled_images": scaled}
        spec = {"nodes": graph.nodes, "actor": heads[0], "critic": heads[-1], "module": origin}
        return Translation(spec, weights, masks)

    def _nest(self, by_name: dict[str, Any]) -> Any:
        return inputs.nested(self._space, self._history, lambda array: by_name[array.name])

    def _call(self, observation: dict[str, Tensor]) -> list[Tensor]:
        given = self._nest({name: values.clone() for name, values in observation.items()})
        try:
            with plain_attention():
                result = self._module(given)
        except Exception as error:
            shapes = self._nest({name: list(values.shape) for name, values in observation.items()})
            raise Untranslatable(
                f"it fails on a batch of observations, as float32 of the shape {shapes}:"
                f" {type(error).__name__}: {error}"
            ) from error
        batch = len(next(iter(observation.values())))
        sides = list(result) if isinstance(result, tuple | list) else [result]
        if len(sides) > 2 or not all(
            isinstance(s, Tensor) and s.shape[:1] == (batch,) for s in sides
        ):
            found = ", ".join(str(getattr(side, "shape", type(side).__name__)) for side in sides)
            raise Untranslatable(
                "it must return a batch of features, or a pair of those for the actor and the"
                f" critic, but for a batch of {batch} it returns {found}"
            )
        return sides

    def _trace(self, batch: int, loose: set[int]) -> tuple[Tracer, list[str]]:
        tracer = Tracer(self._module, batch, loose)
        observation = probes.draw(self._arrays, batch, 0, zeros=False)
        for array in self._arrays:
            tracer.graph.shapes[array.name] = array.shape
            value = Value(array.name, (1, *array.shape), Place(-1 - len(array.shape)))
            tracer.bind(observation[array.name], value)
        try:
            result = tracer.call(self._nest(observation))
        except RuntimeError as error:
            raise Untranslatable(f"it fails while it is traced: {error}") from error
        sides = result if isinstance(result, tuple | list) else [result]
        if not all(map(tracer.is_traced, sides)):
            raise Untranslatable(
                "its result does not follow from the observation by PyTorch's operations; does it"
                " pass through NumPy or a list?"
            )
        return tracer, [tracer.value(side).node for side in sides]

    def _shake(self) -> None:
        """Ones and zeros could hide a mistake. The graph's tensors are views of these."""
        generator = torch.Generator().manual_seed(0)
        for parameter in self._module.parameters():
            noise = torch.randn(parameter.shape, generator=generator)
            parameter += 0.1 * noise * (parameter.abs().mean() + 1 / parameter.numel() ** 0.5)

    def _check(self, graph: Graph, heads: list[str]) -> None:
        """On other observations than it was traced with, in a batch of another size."""
        compared = 0
        for zeros in (False, True):
            observation = probes.draw(self._arrays, _OTHER_BATCH, 1, zeros=zeros)
            results = interpreter.run(graph, observation)
            for side, head in zip(self._call(observation), heads, strict=True):
                theirs = side.reshape(_OTHER_BATCH, -1).float()
                rows = theirs.isfinite().all(1)
                compared += int(rows.sum())
                ours, theirs = results[head].flatten(1)[rows], theirs[rows]
                if ours.shape != theirs.shape or (
                    rows.any()
                    and not (ours - theirs).abs().max() <= _TOLERANCE * theirs.abs().max()
                ):
                    raise Untranslatable(
                        "on other observations it differs from its translation, so it depends on"
                        " the batch's size, on earlier calls, or on values that Python has read"
                    )
        if not compared:
            raise Untranslatable("it gives NaN or infinity for observations from 0 to 1")

    def _scale_images(self, graph: Graph) -> list[str]:
        images = [array for array in self._arrays if array.image]
        scaled = [a.name for a in images if not probes.scales_by_itself(graph, self._arrays, a)]
        names = {name: f"pixels{index}" for index, name in enumerate(scaled)}
        for node in graph.nodes:
            node["inputs"] = [names.get(name, name) for name in node["inputs"]]
        for image, name in names.items():
            graph.nodes.append(
                {"name": name, "inputs": [image], "weighted_sum": {"weights": [1 / 255]}}
            )
        return scaled
