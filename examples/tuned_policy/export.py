"""Trains a cart-pole policy in PyTorch, by imitating a linear controller, and exports it as `policy.onnx`."""

import torch

GAINS = torch.tensor([1.0, 2.0, 25.0, 5.0])
SPREAD = torch.tensor([1.0, 1.0, 0.2, 1.0])

torch.manual_seed(0)
policy = torch.nn.Sequential(
    torch.nn.Linear(4, 32), torch.nn.Tanh(), torch.nn.Linear(32, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1)
)
optimizer = torch.optim.Adam(policy.parameters(), 1e-2)
for _ in range(500):
    states = torch.randn(256, 4) * SPREAD
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(policy(states)[:, 0], states @ GAINS).backward()
    optimizer.step()

torch.onnx.export(policy.eval(), (states,), "policy.onnx", dynamic_shapes=({0: "batch"},), verbose=False)
