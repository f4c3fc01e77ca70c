"""Runs a module once, and builds its graph from the operations that PyTorch dispatches.

In inference mode those come whole, as `linear` or `softmax`. That holds in every version of
PyTorch, and the stack still has the user's line.
"""

import sys
import traceback
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from eligo._modules.graph import Graph, Operand, Untranslatable, Value
from eligo._modules.primitives import PRIMITIVES
from eligo._modules.rewrites import REWRITES
from eligo._modules.rewrites.table import is_stand_in
from eligo._modules.weights import Weights
from eligo._modules.writes import Writes

_LIBRARIES = tuple(f"{Path(file).parent}/" for file in (torch.__file__, Path(__file__).parent))
# Their results have their argument's shape or type, but none of its values.
_FACTORIES = tuple(
    name for stem in ("empty", "zeros", "ones", "full") for name in (f"{stem}_like", f"new_{stem}")
)


class Tracer(TorchDispatchMode):  # type: ignore[misc]
    """A tensor is traced if it depends on the observation or a parameter. Others are constants."""

    def __init__(self, module: Any, batch: int, loose: Container[int] = ()) -> None:
        super().__init__()
        self.graph = Graph(batch)
        self.weights = Weights(module, self.graph, loose)
        self._module = module
        self._paths = {id(part): path for path, part in module.named_modules()}
        self._values: dict[int, tuple[Tensor, Value]] = {}  # The tensor keeps its id taken.
        self._writes = Writes(self._twin, batch)

    def bind(self, tensor: Tensor, value: Value) -> None:
        self._values[id(tensor)] = tensor, value

    def is_traced(self, tensor: Any) -> bool:
        return id(tensor) in self._values or tensor in self.weights

    def value(self, tensor: Tensor) -> Value:
        return self.weights.value(tensor) if tensor in self.weights else self._values[id(tensor)][1]

    def operand(self, given: Any) -> Operand:
        return self.value(given) if self.is_traced(given) else given

    def call(self, observation: Any) -> Any:
        """Needs inference mode. Returns the module's result, or raises Untranslatable."""
        with torch.enable_grad(), plain_attention(), self:
            return tree_map_only(Tensor, self._writes.current, self._module(observation))

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        outermost = self.graph.scope == "module"
        if not outermost:
            return self._dispatch(op, args, kwargs or {})
        path, line = self._whereabouts()
        self.graph.scope = f"module.{path or 'forward'}"
        try:
            result = self._dispatch(op, args, kwargs or {})
            if not torch.is_grad_enabled():
                result = tree_map_only(Tensor, self._stop_gradient, result)
            self._writes.note_result(op, args, result)
            return result
        except Untranslatable as error:
            kind = type(self._module.get_submodule(path)).__name__
            part = (
                f"the submodule {path!r} ({kind})" if path else f"the module's own forward ({kind})"
            )
            raise Untranslatable(
                f"{op.overloadpacket.__name__} in {part}: {error}\n{line}"
            ) from None
        finally:
            self.graph.scope = "module"

    def _dispatch(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, target = op.overloadpacket.__name__, args[0] if args else None
        with self:
            args, kwargs = tree_map_only(Tensor, self._writes.current, (args, kwargs))
        given = tree_leaves((args, kwargs))
        if any(map(is_stand_in, given)):
            raise Untranslatable(
                "it uses the indexes of a maximum or a minimum, which a graph lacks"
            )
        if any(map(self.weights.is_stray, given)):
            raise Untranslatable(
                "it uses a parameter that training would miss; keep layers in an nn.ModuleList"
                " rather than a list, and call them from a method rather than a stored lambda"
            )
        traced = any(map(self.is_traced, given)) and name not in _FACTORIES
        if op._schema.is_mutable and (traced or target is not args[0]):
            return self._write(op, target, args, kwargs)

        keys = (f"{name}.{op._overloadname}", name)
        primitive = next((PRIMITIVES[key] for key in keys if key in PRIMITIVES), None)
        rewrite = next((REWRITES[key] for key in keys if key in REWRITES), None)
        if not rewrite and torch.Tag.nondeterministic_seeded in op.tags:
            raise Untranslatable("it is random, and eligo draws the policy's noise itself")
        if not traced:
            return op(*args, **kwargs)
        if primitive:
            result = op(*args, **kwargs)
            value = primitive(self, result, *args, **kwargs)
            if value is not NotImplemented:
                self._values[id(result)] = result, value
                return result
        with self:
            result = (rewrite or op.decompose)(*args, **kwargs)
        if result is NotImplemented:
            raise Untranslatable(f"eligo has no operation for {name}")
        return result

    def _write(self, op: Any, target: Tensor, args: Any, kwargs: dict[str, Any]) -> Tensor:
        """An operation in place is its functional form, whose result then stands for the target."""
        name = op.overloadpacket.__name__
        name = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")
        functional = getattr(torch.ops.aten, name, None)
        if "out" in kwargs or functional is None or functional == op.overloadpacket:
            raise Untranslatable("it writes its result in place; assign it instead")
        if target in self.weights:
            raise Untranslatable("it changes a parameter, which only the optimiser may do")
        with self:
            result = functional(*args, **kwargs).to(target.dtype)
        self._writes.write(target, result)
        return target

    def _twin(self, tensor: Tensor) -> Tensor:
        """Another tensor that stands for what this one is now."""
        twin = tensor.clone()
        if self.is_traced(tensor):
            self._values[id(twin)] = twin, self.value(tensor)
        return twin

    def _stop_gradient(self, tensor: Tensor) -> Tensor:
        if id(tensor) not in self._values:
            return tensor
        stopped = tensor.detach()
        self._values[id(stopped)] = stopped, self.graph.apply("detach", self.value(tensor))
        return stopped

    def _whereabouts(self) -> tuple[str, str]:
        """The path of the innermost submodule that is running, and the user's innermost line."""
        # Not this frame, whose cycle would keep the result alive. PyTorch 2.3 fails on that.
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]
        owners = (id(frame.f_locals.get("self")) for frame in frames)
        path = next((self._paths[owner] for owner in owners if owner in self._paths), "")
        own = next(f for f in frames if not f.f_code.co_filename.startswith(_LIBRARIES))
        return path, "".join(traceback.format_stack(own, limit=1)).rstrip()


@contextmanager
def plain_attention() -> Iterator[None]:
    """Without PyTorch's fused transformer, which also gives other values for the padding."""
    before = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(before)
