"""Choosing a device and a precision."""

from typing import Literal

import torch

from acdc_exp.core.errors import UserError

Precision = Literal["auto", "fp32", "bf16", "fp16"]
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(name: str) -> torch.device:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    known = ["auto", "cpu", *(["cuda", *gpus] if gpus else [])]
    if name not in known:
        raise UserError(f"device={name} is not available here; choose from {', '.join(known)}")
    return torch.device(("cuda" if gpus else "cpu") if name == "auto" else name)


def choose_precision(name: str, device: torch.device) -> str:
    """`auto` is bf16 where the hardware multiplies in it; emulated, it is slower than fp32."""
    if name != "auto":
        return name
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp32"
    # torch.cpu.get_capabilities is the public form, but PyTorch 2.10 lacks it.
    return "bf16" if torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported() else "fp32"


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
