"""A translated module gives PyTorch's outputs and gradients, on both backends and in ONNX."""

import copy
import json
import os

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
import torch
from gymnasium import spaces
from harness import BIN
from networks import NETWORKS, Function
from observed import reals
from random_modules import FUNCTIONS, random_module
from torch.utils._pytree import tree_map
from translating import task_of, translated

ROWS, ACTIONS = 11, 3
TOLERANCE = 1e-5


def relative_error(ours, theirs, floor=0.0):
    return np.linalg.norm(ours - theirs) / max(np.linalg.norm(theirs), floor, 1e-30)


def stacked(samples):
    if isinstance(samples[0], dict):
        return {key: stacked([sample[key] for sample in samples]) for key in samples[0]}
    return np.stack(samples)


def in_float64(module, observation):
    """So that PyTorch's own rounding does not count."""
    torch.set_default_dtype(torch.float64)
    try:
        return module.double()(tree_map(torch.Tensor.double, observation))
    finally:
        torch.set_default_dtype(torch.float32)


def expect_the_same(module, space, eligo, package):
    task, translation = task_of(space, ACTIONS), translated(module, space)
    space.seed(0)
    samples = [space.sample() for _ in range(ROWS)]
    random = np.random.default_rng(0)
    batch = {
        "observation": np.stack([spaces.flatten(space, each) for each in samples]),
        "policy": random.normal(size=(ROWS, 2 * ACTIONS)) * 100,  # Its layer starts small.
        "value": random.normal(size=(ROWS, 1)),
    }
    batch = {name: values.astype(np.float32) for name, values in batch.items()}
    job = {
        "env": {"factory": "none:none"},
        "model": {"graph": translation.graph, "weights": "weights.safetensors"},
        "normalize": {"observations": False},
        "stop": {"steps": 1},
    }
    folder = eligo.folder
    (folder / "job.json").write_text(json.dumps(job))
    (folder / "task.json").write_text(json.dumps(task))
    (folder / "weights.safetensors").write_bytes(translation.weights)
    safetensors.numpy.save_file(batch, folder / "batch.safetensors")
    process = eligo.start(program=BIN / "run_model")
    assert process.wait() == 0, process.log()

    policy = package.Policy(folder / "policy.safetensors")
    literal = copy.deepcopy(module)
    literal.load_state_dict(policy.state_dict())
    features = in_float64(literal, policy.module_input(stacked(samples)))
    sides = features if isinstance(features, tuple) else (features, features)
    outputs, sizes, loss = {}, {}, 0
    for name, head, side in zip(("policy", "value"), ("actor", "critic"), sides, strict=True):
        weight, bias = (
            torch.tensor(policy.tensors[f"{head}.output.{x}"]) for x in ("weight", "bias")
        )
        terms = side.flatten(1)[:, None] * weight
        output = terms.sum(2) + bias
        loss += (output * torch.tensor(batch[name])[:, : len(bias)]).sum()
        outputs[name], sizes[name] = output.detach().numpy(), float(terms.detach().norm())
    loss.backward()

    def expect_output(name, ours):
        # If its terms happen to cancel, the error is relative to those.
        assert relative_error(ours, outputs[name], sizes[name]) < TOLERANCE, name

    parameters = dict(literal.named_parameters())
    largest = max(float(p.grad.norm()) for p in parameters.values() if p.grad is not None)
    for backend in ("simd", "torch"):
        ours = safetensors.numpy.load_file(folder / f"{backend}.safetensors")
        expect_output("policy", ours["policy"][:, :ACTIONS])
        expect_output("value", ours["value"])
        for entry in translation.graph["module"]["state"]:
            parameter = parameters.get(entry["key"])
            if parameter is None or not parameter.requires_grad:
                assert entry["key"] not in parameters or entry["source"] not in ours
                continue
            theirs = np.zeros(parameter.shape) if parameter.grad is None else parameter.grad.numpy()
            gradient = ours.get(entry["source"], 0 * theirs)
            gradient = (gradient.T if entry.get("transposed") else gradient).reshape(theirs.shape)
            # Some gradients are 0 but for rounding, as that of a bias before a softmax.
            assert relative_error(gradient, theirs, largest / 10) < TOLERANCE, (backend, entry)

    expect_output("policy", policy(stacked(samples)))
    eligo.run("export", "policy.safetensors", "--onnx=policy.onnx")
    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    flat = batch["observation"].reshape(ROWS, *task["observation_shape"])
    expect_output("policy", session.run(None, {"observation": flat})[0])
    return translation


@pytest.mark.parametrize("name", NETWORKS)
def test_a_known_network_is_the_same(name, eligo, package):
    torch.manual_seed(0)
    make, space = NETWORKS[name]
    module = make()
    translation = expect_the_same(module, space, eligo, package)
    masks = [{"rows": "observation:rows", "part": "observation:present", "absent": 0}]
    assert translation.masks == (masks if "rows" in getattr(space, "spaces", ()) else [])
    scaled = {"nature": ["observation"], "image and vector": ["observation:image"]}
    assert translation.graph["module"]["scaled_images"] == scaled.get(name, [])


def test_signs_zeros_and_odd_constants_are_the_same(eligo, package):
    """The translator's own check draws no negative observation."""

    def forward(m, x):
        x = m.linear(x).tanh()
        parts = [x**0, x**9, (x - 2) ** -10, x ** torch.arange(6.0), x.relu() ** torch.arange(6.0)]
        parts += [x.relu() ** 1.5, 2**x, x.abs() ** x, torch.celu(x, -2)]
        parts += [x.norm(0, 1, True), x.norm(-torch.inf, 1, True), x.relu().norm(3, 1, True)]
        hidden = x.detach()[..., None].masked_fill(x[..., None] < 0, -torch.inf)
        parts += [hidden.logsumexp(2).clamp(min=-1), (x.detach() / 0).clamp(-1, 1)]
        return torch.cat(parts, 1)

    torch.manual_seed(0)
    expect_the_same(Function(forward, linear=torch.nn.Linear(6, 6)), reals(6), eligo, package)


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_MODULES", len(FUNCTIONS)))))
def test_a_random_module_is_the_same(seed, eligo, package):
    expect_the_same(*random_module(seed), eligo, package)
