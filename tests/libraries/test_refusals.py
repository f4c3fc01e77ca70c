"""What cannot be translated is refused, with the operation, the submodule and the user's line."""

import re
import threading

import pytest
import torch
from extractors import EXTRACTORS
from networks import Function
from observed import reals
from torch import nn
from torch.nn import functional as F
from translating import translated

SPACE = reals(4, 6)


def refusal(module, space=SPACE):
    with pytest.raises(Exception) as caught:
        translated(module, space)
    assert caught.typename == "Untranslatable"
    return str(caught.value)


@pytest.mark.parametrize("name", EXTRACTORS)
def test_another_librarys_extractor_is_translated_or_refused(package, name):
    make, space, reason = EXTRACTORS[name]
    if reason:
        assert re.match(rf'{reason}.*\n  File ".*extractors.py", line \d+', refusal(make(), space))
    else:
        translated(make(), space)


@pytest.mark.parametrize(
    ("layer", "operation", "advice"),
    [
        (nn.Dropout(0.1), "dropout", "module.eval()"),
        (nn.BatchNorm1d(4), "batch_norm", "nn.LayerNorm"),
        (nn.LSTM(6, 3, batch_first=True), "lstm", "min_gru"),
        (nn.Conv1d(4, 4, 2, groups=2), "conv1d", "groups=1"),
        (nn.MaxPool1d(4, ceil_mode=True), "max_pool1d", "ceil_mode"),
        (nn.Softmax(0), "softmax", "mixes the samples"),
        (nn.TransformerEncoderLayer(6, 2, 8, batch_first=True), "scaled_dot_product", "dropout"),
        (nn.TransformerEncoderLayer(6, 2, 8, 0.0), "", "mixes the samples"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_layer_is_named_with_the_line_that_calls_it(package, layer, operation, advice):
    def forward(m, x):
        y = m.body(x)
        return y[0] if isinstance(y, tuple) else y

    said, place, line = refusal(Function(forward, body=nn.Sequential(nn.Tanh(), layer))).split("\n")
    assert said.startswith(operation) and " in the submodule 'body.1" in said and advice in said
    assert place == f'  File "{__file__}", line {forward.__code__.co_firstlineno + 1}, in forward'
    assert line.strip() == "y = m.body(x)"


@pytest.mark.parametrize(
    ("function", "operation", "advice"),
    [
        (lambda _, x: x.sort(1).values, "sort", "has no operation"),
        (lambda _, x: x - x.mean(0), "mean", "mixes the samples"),
        (lambda _, x: x.flip(0), "flip", "mixes the samples"),
        (lambda _, x: x + torch.randn_like(x), "randn_like", "random"),
        (lambda _, x: x * x.tolist()[0][0][0], None, "values that Python has read"),
        (lambda m, x: x if m.gain > 0 else -x, "is_nonzero", "torch.where"),
        (lambda _, x: x * F.one_hot(x.max(2).indices, 6), "one_hot", "indexes of a maximum"),
        (lambda _, x: x[:, :, (x[:, 0, 0] > 9).long()], "index", "depend on the observation"),
        (lambda _, x: x / len(x), None, "the batch's size"),
        (lambda _, x: torch.tensor(x.numpy()), None, "NumPy"),
        (lambda _, x: x.flatten(), None, "must return a batch of features"),
        (lambda _, x: x @ x, None, "shape [2, 4, 6]: RuntimeError"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_forward_does_is_refused(package, function, operation, advice):
    said = refusal(Function(function, gain=nn.Parameter(torch.ones(()))))
    assert advice in said
    if operation:
        assert said.startswith(f"{operation} in the module's own forward (Function): ")
        assert f'File "{__file__}", line {function.__code__.co_firstlineno},' in said


def test_a_module_that_cannot_be_copied_is_refused(package):
    assert "copy.deepcopy fails" in refusal(Function(lambda _, x: x, lock=threading.Lock()))


def test_a_parameter_that_training_would_miss_is_refused(package):
    outer = Function(None, linear=nn.Linear(6, 2))
    outer.function = lambda _, x: outer.linear(x)
    listed = Function(lambda m, x: m.layers[0](x), layers=[nn.Linear(6, 2)])
    for module in (outer, listed):
        assert "a parameter that training would miss" in refusal(module)
