"""Trains a small GPT with AdamW, and prints the sizes of its parameters, gradients and optimizer state.

Nothing leaks. Its batches are so small that the peak falls in the optimizer's step.
"""

from typing import Iterable

import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)


class Gpt(nn.Module):
    def __init__(self, words: int = 4096, width: int = 256, length: int = 16) -> None:
        super().__init__()
        self.words = nn.Embedding(words, width)
        self.places = nn.Parameter(torch.zeros(length, width))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True, norm_first=True)
            for _ in range(4)
        )
        self.head = nn.Linear(width, words, bias=False)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        mask = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1]).to(device)
        x = self.words(tokens) + self.places
        for block in self.blocks:
            x = block(x, mask)
        return self.head(x)


def size_of(tensors: Iterable[torch.Tensor]) -> int:
    return sum(each.numel() * each.element_size() for each in tensors if each.device.type == device)


model = Gpt().to(device)
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(12):
    tokens = torch.randint(4096, (2, 17), device=device)
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten()).backward()
    optimizer.step()
print("parameter", size_of(model.parameters()))
print("gradient", size_of(each.grad for each in model.parameters()))
print("optimizer", size_of(each for state in optimizer.state.values() for each in state.values()))
