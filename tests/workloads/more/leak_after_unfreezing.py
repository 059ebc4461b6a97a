"""Healthy for eight epochs. Then a hook starts to keep a copy of each activation."""

from _pace import epochs  # isort: skip

import torch


def keep_activation(kept, output):
    kept.append(output.detach().clone())


def train_step(model, optimizer):
    optimizer.zero_grad()
    model(torch.randn(128, 200)).square().mean().backward()
    optimizer.step()


def main():
    torch.set_num_threads(1)
    layers = [torch.nn.Linear(200, 600), torch.nn.GELU(), torch.nn.Linear(600, 5)]
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.AdamW(model.parameters())
    kept = []
    for epoch in epochs():
        if epoch == 8:
            layers[1].register_forward_hook(lambda _, __, output: keep_activation(kept, output))
        for _ in range(12):
            train_step(model, optimizer)


if __name__ == "__main__":
    main()
