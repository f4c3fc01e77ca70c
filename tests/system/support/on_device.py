"""The batches of batched.py, as a simulator on a GPU shows them."""

import sys
import types

import batched
import numpy as np
from gymnasium.vector import VectorEnv


class Torch:
    """NumPy cannot read a tensor that needs a gradient, as it cannot read one on a GPU."""

    device = "cpu"

    def __init__(self):
        import torch

        self.torch = torch

    def put(self, array):
        return self.torch.tensor(array, device=self.device, requires_grad=array.dtype.kind == "f")

    def take(self, tensor):
        assert isinstance(tensor, self.torch.Tensor) and str(tensor.device) == self.device
        return tensor.cpu().numpy()


class Cuda(Torch):
    device = "cuda:0"


class Jax:
    """On the second of two devices, which is not the default."""

    def __init__(self):
        import jax

        jax.config.update("jax_num_cpu_devices", 2)
        jax.config.update("jax_enable_x64", True)
        self.jax, self.device = jax, jax.devices()[1]

    def put(self, array):
        return self.jax.device_put(np.array(array), self.device)

    def take(self, array):
        assert array.devices() == {self.device}
        return np.array(array)


class Remote:
    """Stands in for PyTorch with a GPU where the tests have neither."""

    class Tensor:
        def __init__(self, array, device):
            self.array, self.device, self.dtype = np.array(array), device, str(array.dtype)

        def __array__(self, *_, **__):
            raise TypeError("use Tensor.cpu() to copy the tensor to host memory first")

        def detach(self):
            return self

        def cpu(self):
            return types.SimpleNamespace(numpy=lambda: self.array)

    def __init__(self):
        generator = types.SimpleNamespace(manual_seed=id)
        sys.modules["torch"] = types.SimpleNamespace(
            Tensor=self.Tensor,
            as_tensor=self.Tensor,
            bfloat16="bfloat16",
            manual_seed=id,
            default_generator=generator,
        )

    def put(self, array):
        return self.Tensor(array, "cuda:1")

    def take(self, tensor):
        assert tensor.device == "cuda:1"
        return tensor.array


class OnDevice(VectorEnv):
    def __init__(self, num_envs, library, batch, **options):
        self.library = {"torch": Torch, "cuda": Cuda, "jax": Jax, "remote": Remote}[library]()
        self.inner = getattr(batched, batch)(num_envs, **options)
        self.num_envs, self.metadata = num_envs, dict(self.inner.metadata)
        self.single_observation_space = self.inner.single_observation_space
        self.single_action_space = self.inner.single_action_space
        if options.get("masks") == "method":
            self.action_masks = lambda: self.put(np.array(self.inner.call("action_masks")))

    def put(self, value):
        if isinstance(value, dict):
            return {key: self.put(part) for key, part in value.items()}
        if isinstance(value, tuple) or getattr(value, "dtype", None) == np.dtype(object):
            return [self.put(part) for part in value]
        return value if value is None else self.library.put(np.asarray(value))

    def reset(self, *, seed=None, options=None):
        options = options and {"reset_mask": self.library.take(options["reset_mask"])}
        return tuple(self.put(self.inner.reset(seed=seed, options=options)))

    def step(self, actions):
        return tuple(self.put(self.inner.step(self.library.take(actions))))


CASES = [
    {"batch": "Native", "mode": "SAME_STEP", "parts": True},
    {"batch": "Copies", "mode": "SAME_STEP", "masks": "info"},
    {"batch": "Copies", "mode": "NEXT_STEP", "masks": "method"},
    {"batch": "Copies", "mode": "DISABLED", "masks": "info"},
]


def expect_the_same_as_numpy(eligo, library, batch, flags=(), **options):
    """Equal weights need equal observations, actions, rewards, endings and last observations."""

    def outcome(name, **more):
        env = {"vector": name, "options": options | more, "metrics": {"cost": "sum"}}
        job = eligo.job(env=env, rollout={"envs_per_shard": 3, "steps": 8}, stop={"steps": 240})
        status = eligo.json("train", job, *flags)
        noted = (eligo.folder / "transitions").read_text()
        (eligo.folder / "transitions").unlink()
        return [status[key] for key in ("parameters_sha256", "metrics", "bit_exact")], noted

    expected = outcome(f"batched:{batch}")
    assert outcome("on_device:OnDevice", library=library, batch=batch) == expected
    assert '"truncated": true' in expected[1] and '"terminated": true' in expected[1]
