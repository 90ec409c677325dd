"""Checkpoints of torch's objects. torch takes gigabytes, so only `make test-torch` runs this."""

import checkpoint_kernels
from checkpoint_kernels import compare_with_control

start = checkpoint_kernels.start

TORCH = [
    (
        """
        import torch
        torch.set_num_threads(2)
        net = torch.nn.Sequential(torch.nn.Linear(3, 500), torch.nn.Linear(500, 500))
        optimizer, inputs = torch.optim.Adam(net.parameters()), torch.rand(400, 3)
        loss = net(inputs).sum(); loss.backward(); optimizer.step()
        corner, weights, nothing = inputs[1:, 1], net.state_dict(), torch.empty(0)
        class Net(torch.nn.Module):
            def __init__(self): super().__init__(); self.norm = torch.nn.BatchNorm1d(3)
            def forward(self, x): return self.norm(x)
        own, loader = Net(), torch.utils.data.DataLoader(torch.utils.data.TensorDataset(inputs), 2)
        """,
        """
        optimizer.step(); corner[0] = 9
        (net[0].weight.grad[0], weights["0.bias"][:3], inputs[1], type(net[0].bias), torch.rand(2),
         own(inputs)[0], next(iter(loader)), nothing)
        """,
    ),
]


def test_models_optimizers_and_views_come_back_the_same(start):
    lost, differences = compare_with_control(start, TORCH, verify=True)
    assert (lost, differences) == ({"loss": "a tensor that is part of an autograd graph"}, {})
