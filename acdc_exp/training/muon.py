"""Muon (Jordan et al. 2024): momentum whose singular values are all brought near 1.

torch.optim.Muon iterates in bf16, which many CPUs emulate slowly; benchmarks/muon.py compares the two.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
POLYNOMIAL = 3.4445, -4.775, 2.0315  # of Newton-Schulz, as in Muon's reference code
NEWTON_SCHULZ_STEP_COUNT = 5


def orthogonalise(matrices: Tensor) -> Tensor:
    """Newton-Schulz iteration for `matrices` (B, rows, columns), run on their smaller Gram matrices."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    matrices = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-9)
    a, b, c = POLYNOMIAL
    gram, constant = matrices @ matrices.mT, a * torch.eye(matrices.shape[1], device=matrices.device)
    product = factor = torch.baddbmm(constant.add(gram, alpha=b), gram, gram, alpha=c)
    for _ in range(NEWTON_SCHULZ_STEP_COUNT - 1):
        gram = factor.bmm(gram).bmm(factor)
        factor = torch.baddbmm(constant.add(gram, alpha=b), gram, gram, alpha=c)
        product = factor.bmm(product)
    return product.bmm(matrices)


class Muon(torch.optim.Optimizer):
    """Matrices of matrix shape are batched, which saves most kernel launches on a GPU."""

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,), by_shape = self.param_groups, defaultdict(list)
        for matrix in group["params"]:
            by_shape[matrix.shape].append(matrix)
            if not self.state[matrix]:
                self.state[matrix]["momentum_buffer"] = torch.zeros_like(matrix)
        torch._foreach_mul_(group["params"], 1 - group["lr"] * group["weight_decay"])
        for (rows, columns), matrices in by_shape.items():
            gradients = [matrix.grad for matrix in matrices]
            momenta = [self.state[matrix]["momentum_buffer"] for matrix in matrices]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            updates = orthogonalise(torch.stack(torch._foreach_lerp(gradients, momenta, MOMENTUM)))
            torch._foreach_sub_(matrices, updates.unbind(), alpha=group["lr"] * max(rows / columns, 1) ** 0.5)
