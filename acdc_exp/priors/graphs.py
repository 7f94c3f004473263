"""Running a network through torch.compile and CUDA graphs."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, nn

MAX_PIXELS = 4 * 256 * 256  # larger calls keep the GPU busy as they are, and a graph would hold on to their memory
MAX_GRAPHS = 16
EAGER_CALL_COUNT = 2  # kernels are chosen on first use, which must not be captured


def compile_for_largest_input(apply: Callable[..., Tensor], **options: Any) -> Callable[..., Tensor]:
    """Each shape takes a minute to compile, so a job's smaller last batch runs uncompiled."""
    compiled, max_size = torch.compile(apply, dynamic=False, **options), 0

    def run_compiled_or_eager(*inputs: Tensor) -> Tensor:
        nonlocal max_size
        max_size = max(max_size, inputs[0].numel())
        return (compiled if inputs[0].numel() == max_size else apply)(*inputs)

    return run_compiled_or_eager


def compile_for_training(network: nn.Module, dtype: torch.dtype, fuse: bool) -> Callable[..., Tensor]:
    """`network` under autocast to `dtype`, with both passes replayed by PyTorch's CUDA graph trees.

    They allow the varying number of calls of an unrolled solver. `fuse` also generates fused kernels with Inductor.
    An output is valid until the first call after its backward pass.
    """

    def run_network(*inputs: Tensor) -> Tensor:
        with torch.autocast(inputs[0].device.type, dtype, dtype != torch.float32, cache_enabled=False):
            return network(*inputs)

    options: dict[str, Any] = {"mode": "reduce-overhead"} if fuse else {"backend": "cudagraphs"}
    compiled = torch.compile(run_network, **options)

    def normalise_input(x: Tensor, batch_size: int) -> Tensor:
        """Each combination of strides and `requires_grad` would be compiled separately."""
        layout = torch.channels_last if x.ndim == 4 else torch.contiguous_format
        return x.expand(batch_size, *x.shape[1:]).clone(memory_format=layout).requires_grad_()

    return lambda *inputs: compiled(*(normalise_input(x, len(inputs[0])) for x in inputs))


class InferenceGraphCache:
    """`apply`, which runs `network`, captured once for each recurring input shape. It gives no gradients.

    On small inputs, launching the kernels one by one takes several times as long as running them.
    torch.compile's CUDA graphs would first trace the network, which takes seconds for each shape.
    """

    def __init__(self, apply: Callable[..., Tensor], network: nn.Module) -> None:
        self.apply, self.network = apply, network
        self.calls: Counter[Hashable] = Counter()
        self.graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}
        self.lock = threading.Lock()  # a graph has one set of buffers

    def __call__(self, *inputs: Tensor) -> Tensor:
        x = inputs[0]
        if not x.is_cuda or x[:, 0].numel() > MAX_PIXELS:
            return self.apply(*inputs)
        # A graph reads the weights at their addresses during capture.
        weights = next(self.network.parameters()).data_ptr()
        key = (weights, torch.is_inference_mode_enabled(), *(part.shape for part in inputs))
        with self.lock, torch.cuda.device(x.device):
            self.calls[key] += 1
            if key not in self.graphs:
                if self.calls[key] <= EAGER_CALL_COUNT:
                    return self.apply(*inputs)
                self._capture(key, inputs)
            graph, buffers, output = self.graphs[key]
            for buffer, part in zip(buffers, inputs, strict=True):
                buffer.copy_(part)
            graph.replay()
            return output.clone()

    def _capture(self, key: Hashable, inputs: tuple[Tensor, ...]) -> None:
        if len(self.graphs) == MAX_GRAPHS:
            self.graphs.clear()
            self.calls.clear()
        # Outputs are copied out at once, so all graphs can work in the same memory.
        pool = next((graph.pool() for graph, *_ in self.graphs.values()), None)
        graph, buffers = torch.cuda.CUDAGraph(), [part.clone() for part in inputs]
        with torch.cuda.graph(graph, pool, torch.cuda.Stream(), capture_error_mode="thread_local"):
            output = self.apply(*buffers)
        self.graphs[key] = graph, buffers, output
