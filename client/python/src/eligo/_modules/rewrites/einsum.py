"""`torch.einsum` as a product of matrices. PyTorch's own would fold the batch into their rows."""

import math
import string
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from eligo._modules.graph import Untranslatable


def einsum(equation: str, operands: Sequence[Tensor], **_: Any) -> Tensor:
    left, right, wanted = _terms(equation, operands)
    a, b = operands
    sizes = dict(zip(left + right, a.shape + b.shape, strict=True))
    depth = [letter for letter in sizes if letter not in wanted]
    # The last letter that only one operand has makes its rows or columns. The rest are broadcast.
    rows = [letter for letter in wanted[1:] if letter not in right][-1:]
    columns = [letter for letter in wanted[1:] if letter not in left][-1:]
    stack = [letter for letter in wanted if letter not in rows + columns]

    def matrices(x: Tensor, term: str, first: list[str], second: list[str]) -> Tensor:
        x = _aligned(x, term, stack + first + second)
        own = x.shape[: len(stack)]
        x = x.expand([*own, *(sizes[letter] for letter in first + second)])
        return x.reshape(*own, math.prod(sizes[letter] for letter in first), -1)

    product = matrices(a, left, rows, depth) @ matrices(b, right, depth, columns)
    product = product.reshape([*product.shape[:-2], *(sizes[letter] for letter in rows + columns)])
    return _aligned(product, stack + rows + columns, wanted)


def _terms(equation: str, operands: Sequence[Tensor]) -> list[str]:
    """Those of the two operands and of the result, with spare letters in place of any "..."."""
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    if not arrow or len(terms) != 2 or any(t.count(c) > 1 for t in terms for c in t if c != "."):
        raise Untranslatable("it needs two operands and '->', and no letter twice in one operand")
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)
    counts = [x.dim() - len(t.replace("...", "")) for t, x in zip(terms, operands, strict=True)]
    return [
        term.replace("...", spare[len(spare) - count :])
        for term, count in zip([*terms, wanted], [*counts, max(counts)], strict=True)
    ]


def _aligned(x: Tensor, term: Sequence[str], order: Sequence[str]) -> Tensor:
    """With one dimension for each letter of `order`, of size 1 if its term lacks that."""
    shape = [x.shape[term.index(letter)] if letter in term else 1 for letter in order]
    return x.permute([term.index(letter) for letter in order if letter in term]).reshape(shape)
