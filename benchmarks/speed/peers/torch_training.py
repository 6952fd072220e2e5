"""CGWELSTM in plain PyTorch. Reads a JSON job; prints the fastest epoch, predictions and parameter count.

The LSTM reads padded batches, not packed ones, and Adam is fused: both are the faster option.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class Cgwelstm(nn.Module):
    def __init__(self, vectors: Tensor, class_count: int, sizes: dict[str, Any]) -> None:
        super().__init__()
        filters, widths, self.groups = sizes["filters"], sizes["widths"], sizes["groups"]
        width = 2 * sizes["units"]
        self.embedding = nn.Embedding.from_pretrained(vectors, freeze=False, padding_idx=0)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(vectors.shape[1], filters, k, padding="same") for k in widths
        )
        self.gamma, self.beta = nn.Parameter(torch.zeros(self.groups)), nn.Parameter(torch.ones(self.groups))
        self.lstm = nn.LSTM(filters * len(widths), sizes["units"], batch_first=True, bidirectional=True)
        self.attention = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1, bias=False))
        self.head = nn.Sequential()
        for size in sizes["hidden"]:
            self.head.extend([nn.Linear(width, size), nn.ReLU(), nn.Dropout(sizes["dropout"])])
            width = size
        self.head.append(nn.Linear(width, class_count))

    def forward(self, ids: Tensor) -> Tensor:
        mask, embeddings = (ids > 0).float()[..., None], self.embedding(ids).transpose(1, 2)
        steps = torch.cat(
            [convolution(embeddings).relu() for convolution in self.convolutions], dim=1
        ).transpose(1, 2)
        states, _ = self.lstm(self.enhance_groups(steps, mask))
        weights = (self.attention(states) + (mask - 1) * 1e4).softmax(dim=1)
        return self.head((states * weights).sum(dim=1))

    def enhance_groups(self, steps: Tensor, mask: Tensor) -> Tensor:
        def compute_masked_mean(values: Tensor) -> Tensor:
            return (values * mask).sum(1, keepdim=True) / mask.sum(1, keepdim=True).clamp(min=1)

        similarity = (steps * compute_masked_mean(steps)).unflatten(2, (self.groups, -1)).sum(3)
        centred = similarity - compute_masked_mean(similarity)
        gates = torch.sigmoid(
            self.gamma * centred * mask / ((compute_masked_mean(centred**2) + 1e-12).sqrt() + 1e-5)
            + self.beta
        )
        return (steps.unflatten(2, (self.groups, -1)) * gates[..., None]).flatten(2)


def main(job: dict[str, Any]) -> None:
    torch.manual_seed(0)
    model = Cgwelstm(torch.from_numpy(np.load(job["vectors"])), job["classes"], job["sizes"])
    optimizer, seconds = torch.optim.Adam(model.parameters(), job["learning_rate"], fused=True), []
    for epoch in job["epochs"]:
        batches = [(torch.tensor(ids), torch.tensor(targets)) for ids, targets in epoch]
        start_time = time.perf_counter()
        for ids, targets in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(ids), targets).backward()
            optimizer.step()
        seconds.append(time.perf_counter() - start_time)
    with torch.inference_mode():
        predicted = [int(model.eval()(torch.tensor(ids)).argmax()) for ids in job["validation"]]
    print(json.dumps([min(seconds), predicted, sum(weights.numel() for weights in model.parameters())]))


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
