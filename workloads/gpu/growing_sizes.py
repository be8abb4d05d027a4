"""Each step needs a little more than the last, so no cached block is large enough to be used again."""

import torch

for step in range(60):
    scores = torch.empty(100 + 5 * step, 1024, 1024, dtype=torch.uint8, device="cuda")
    del scores
