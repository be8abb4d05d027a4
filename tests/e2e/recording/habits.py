"""What programs do besides plain training: python habits.py HABIT..."""

import os
import signal
import sys

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

model = nn.Sequential(nn.Linear(128, 512), nn.ReLU(), nn.Linear(512, 128))
table = nn.Embedding(1000, 128)
recurrent = nn.GRU(128, 64, batch_first=True)
optimizer = torch.optim.SGD([*model.parameters(), *table.parameters()], 0.01, momentum=0.9)
kept = []


class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(context, gradient):
        return gradient * context.saved_tensors[0]


library = torch.library.Library("habits", "DEF")
library.define("twice(Tensor x) -> Tensor")
library.impl("twice", lambda x: x * 2, "CPU")


def outputs(x):
    kept.append(model(x).detach())


def graphs(x):
    kept.append(model(x).mean())


def data(x):
    kept.append(model(x).data)


def arrays(x):
    kept.append(model(x).detach().numpy())


def ring(x):
    outputs(x)
    del kept[:-4]


def indices(x):
    chosen = table(torch.from_numpy(np.random.randint(1000, size=256)))
    rows = chosen[x[:, 0] > 0]
    classes = F.one_hot(torch.tensor([3, 700, 12]))
    drawn = torch.multinomial(x.softmax(1), 1)
    lengths = torch.tensor([64, 40, 17, 2])
    packed = nn.utils.rnn.pack_padded_sequence(x.view(4, 64, 128), lengths, batch_first=True)
    repeated = x[:4].repeat_interleave(lengths, 0)
    parts = rows, chosen.gather(1, drawn), recurrent(packed)[1], repeated, classes, x.round().unique()
    sum(part.sum() for part in parts).backward()
    torch.linalg.cholesky(torch.from_numpy(np.eye(8)))


def penalty(x):
    x.requires_grad_()
    (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
    slope.square().mean().backward()


def inference(x):
    with torch.inference_mode():
        model(x).argmax(1)
    model[0].weight.data = model[0].weight.data.clone()


def function(x):
    Square.apply(model(x)).mean().backward()


def extension(x):
    torch.ops.habits.twice(x).sum()


def checkpointed(x):
    checkpoint(model, x, use_reentrant=False).mean().backward()
    checkpoint(model, x.requires_grad_(), use_reentrant=True).mean().backward()


def compiled(x):
    torch.compile(model)(x).mean().backward()


def crash(x):
    outputs(x)
    if len(kept) == 9:
        os.kill(os.getpid(), signal.SIGSEGV)


def apply_habits():
    return [*map(lambda name: globals()[name](torch.randn(256, 128)), sys.argv[1:])]


for _ in range(30):
    apply_habits()
    optimizer.step()
    optimizer.zero_grad()
