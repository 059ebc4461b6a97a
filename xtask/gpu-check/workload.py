"""A small PyTorch model on the first GPU, and PyTorch's own figures for its memory."""

import torch
from torch.cuda import OutOfMemoryError, memory_allocated, memory_reserved

__all__ = ["OutOfMemoryError", "memory_allocated", "memory_reserved"]

if not torch.cuda.is_available():
    raise SystemExit(f"PyTorch {torch.__version__} finds no GPU.")

DEVICE = torch.device("cuda:0")
layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 2).to(DEVICE)
optimizer = torch.optim.AdamW(model.parameters())


def describe() -> str:
    return f"{torch.cuda.get_device_name(DEVICE)}, PyTorch {torch.__version__}"


def capacity() -> int:
    return torch.cuda.get_device_properties(DEVICE).total_memory


def step() -> None:
    loss = model(torch.randn(32, 128, 256, device=DEVICE)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    torch.cuda.synchronize()


def tensor(size: int) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, device=DEVICE)
