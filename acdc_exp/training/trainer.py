"""The optimisation of one network: Muon with AdamW, and an exponential moving average (EMA) of the weights."""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from acdc_exp.core.constraints import Fraction, NonNegative, Positive
from acdc_exp.priors.base import Prior
from acdc_exp.training.muon import Muon

WARMUP_STEPS = 50
DECAY_FRACTION = 0.8  # linear decay takes this last part of the budget
ADAM_RATE_FACTOR = 0.25
MAX_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class Optimisation:
    optimizer: Literal["muon", "adam"]
    rate: Positive
    final_rate: NonNegative
    decay: Literal["linear", "cosine", "step"]
    ema: Fraction

    def get_learning_rate(self, step: int, progress: float) -> float:
        factor = {
            "linear": min((1 - progress) / DECAY_FRACTION, 1),
            "cosine": (1 + math.cos(math.pi * progress)) / 2,
            "step": float(progress < 0.5),
        }[self.decay]
        return min(self.final_rate + (self.rate - self.final_rate) * factor, self.rate * step / WARMUP_STEPS)


def _view_as_matrix(weight: Tensor) -> Tensor:
    """A view, for a weight in channels-last order."""
    return weight.permute(0, 2, 3, 1).reshape(len(weight), -1)


class Trainer:
    """Muon updates the hidden convolutions of `model`, and AdamW all other weights. `average` is the EMA model."""

    def __init__(self, model: nn.Module, settings: Optimisation, device: torch.device, dtype: torch.dtype) -> None:
        self.model = model.to(device, memory_format=torch.channels_last).train().requires_grad_()  # type: ignore[call-overload]
        self.average = copy.deepcopy(model).eval().requires_grad_(False)
        self.settings, self.steps = settings, 0
        self.scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)

        self.weights: list[Tensor] = list(model.parameters())
        self.average_weights: list[Tensor] = list(self.average.parameters())
        sizes = [weight.numel() for weight in self.weights]
        self.gradient = torch.zeros(sum(sizes), device=device)  # each weight's `grad` is a view of it
        self.matrices: list[Tensor] = []
        adam_weights: list[Tensor] = []
        small_networks: list[Tensor] = []  # small networks, which are stable at the full learning rate
        for (name, weight), part in zip(model.named_parameters(), self.gradient.split(sizes), strict=True):
            weight.grad = part.as_strided(weight.shape, weight.stride())
            if weight.ndim == 4 and "conv_out." not in name and settings.optimizer == "muon":
                self.matrices.append(_view_as_matrix(weight.detach()))
                self.matrices[-1].grad = _view_as_matrix(weight.grad)
            else:
                (
                    small_networks
                    if name.startswith("schedule_network.") or ".solver_branch." in name
                    else adam_weights
                ).append(weight)
        betas = 0.9, 0.99 if self.matrices else 0.999
        self.optimizers: dict[str, torch.optim.Optimizer] = {
            name: torch.optim.AdamW(weights, betas=betas, weight_decay=0, fused=True)
            for name, weights in (("adam", adam_weights), ("small_networks", small_networks))
            if weights
        }
        if self.matrices:
            self.optimizers["muon"] = Muon(self.matrices, weight_decay=0.02)

    def _accumulate_gradients(self, losses: Iterable[tuple[float, Tensor]]) -> Tensor:
        """Each loss is clipped to `MAX_GRADIENT_NORM` alone, so that a noisy gradient cannot dominate."""
        total_loss, total_gradient = torch.zeros(()), torch.zeros_like(self.gradient)
        for weight, loss in losses:
            self.gradient.zero_()
            self.scaler.scale(loss).backward()
            norm = self.gradient.norm() / self.scaler.get_scale()
            total_gradient.addcmul_(self.gradient, weight * (MAX_GRADIENT_NORM / norm).clamp(max=1))
            total_loss = total_loss + weight * loss.detach()
        self.gradient.copy_(total_gradient)
        return total_loss

    def step(self, losses: Iterable[tuple[float, Tensor]], progress: float) -> Tensor:
        """One update from (weight, loss) pairs, at `progress` from 0 to 1. Returns the weighted loss, on the device."""
        loss = self._accumulate_gradients(losses)
        self.steps += 1
        rate = self.settings.get_learning_rate(self.steps, progress)
        for name, optimizer in self.optimizers.items():
            optimizer.param_groups[0]["lr"] = rate * (ADAM_RATE_FACTOR if name == "adam" and self.matrices else 1)
            self.scaler.step(optimizer)
        self.scaler.update()
        if isinstance(self.model, Prior):
            self.model.constrain()

        # The average spans at most the last few per cent of the steps, so that it does not lag in a short run.
        decay = min(self.settings.ema, max(1 - 30 / self.steps, 0))
        with torch.no_grad():
            torch._foreach_lerp_(self.average_weights, self.weights, 1 - decay)
        return loss

    def get_state(self) -> dict[str, Tensor]:
        tensors = {f"model/{key}": value for key, value in self.model.state_dict().items()}
        tensors |= {f"average/{key}": value for key, value in self.average.state_dict().items()}
        for name, optimizer in self.optimizers.items():
            for index, moments in optimizer.state_dict()["state"].items():
                tensors |= {f"{name}/{index}/{key}": value for key, value in moments.items()}
        return tensors

    def load_state(self, tensors: dict[str, Tensor], steps: int) -> None:
        def select_tensors(prefix: str) -> dict[str, Tensor]:
            return {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}

        self.steps = steps
        self.model.load_state_dict(select_tensors("model/"))
        self.average.load_state_dict(select_tensors("average/"))
        for name, optimizer in self.optimizers.items():
            state = optimizer.state_dict()
            for index, weight in enumerate(optimizer.param_groups[0]["params"]):
                # Fused AdamW needs its moments in the memory order of their weight.
                if moments := select_tensors(f"{name}/{index}/"):
                    state["state"][index] = {
                        key: torch.empty_like(weight).copy_(value) if value.ndim else value
                        for key, value in moments.items()
                    }
            optimizer.load_state_dict(state)
