"""Fine-tune a tiny long-context Llama (random weights, built from a config) on short sequences."""

import os

import torch
from transformers import LlamaConfig, LlamaForCausalLM

STEPS = int(os.environ.get("STEPS", 12))
torch.manual_seed(0)

config = LlamaConfig(
    vocab_size=512,
    hidden_size=64,
    intermediate_size=128,
    num_hidden_layers=2,
    num_attention_heads=4,
    max_position_embeddings=4096,
)
model = LlamaForCausalLM(config).train()
opt = torch.optim.AdamW(model.parameters(), lr=1e-3)

for step in range(STEPS):
    tokens = torch.randint(config.vocab_size, (2, 64))
    loss = model(input_ids=tokens, attention_mask=torch.ones_like(tokens), labels=tokens).loss
    opt.zero_grad()
    loss.backward()
    opt.step()
print("final loss", loss.item())
