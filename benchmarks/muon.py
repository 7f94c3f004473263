"""The time of a default training step with our Muon and with torch.optim.Muon.

To imitate a CPU without bf16 instructions, set ONEDNN_MAX_CPU_ISA=AVX2 and MKL_ENABLE_INSTRUCTIONS=AVX2 and pass fp32.
"""

import argparse
import time

import torch

from acdc_exp.core.devices import DTYPES, choose_device, choose_precision, synchronize
from acdc_exp.priors.edm import CompactPrior
from acdc_exp.training.trainer import Optimisation, Trainer


def measure_step_seconds(trainer: Trainer, clean: torch.Tensor, step_count: int = 3) -> float:
    """The shortest of `step_count` steps: in CPU time on a CPU, and in wall time on a GPU."""
    clock, durations = time.perf_counter if clean.is_cuda else time.process_time, []
    for _ in range(step_count):
        start = clock()
        denoised = trainer.model(clean + 0.2 * torch.randn_like(clean), 0.2)
        trainer.step([(1, (denoised - clean).square().mean())], 0)
        synchronize(clean.device)
        durations.append(clock() - start)
    return min(durations)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("precision", nargs="?", default="auto", choices=["auto", *DTYPES])
    device = choose_device("auto")
    dtype = DTYPES[choose_precision(parser.parse_args().precision, device)]
    prior = CompactPrior(3, [48, 64, 96, 128], [2, 3, 3, 3])
    prior.mixed_precision = None if dtype == torch.float32 else dtype
    trainer = Trainer(prior, Optimisation("muon", 6e-3, 0, "linear", 0.999), device, dtype)
    clean = torch.rand(16, 3, 64, 64, device=device)
    own_seconds = measure_step_seconds(trainer, clean)
    trainer.optimizers["muon"] = torch.optim.Muon(trainer.matrices)
    ratio = measure_step_seconds(trainer, clean) / own_seconds
    print(f"{device.type}, {dtype}: {own_seconds:.2f} s a step; {ratio:.2f} times that with torch.optim.Muon")
