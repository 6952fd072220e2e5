"""CGWELSTM or BERT in plain PyTorch on a GPU. Reads a JSON job; prints the seconds of each epoch.

It uses cuDNN, bfloat16 autocast and fused Adam, without `torch.compile`. All batches are on the GPU in
advance, each padded to its own longest post, and no step waits for its loss or clips its gradient.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch_training import Cgwelstm


class Encoder(nn.Module):
    def __init__(self, vocabulary_size: int, class_count: int, sizes: dict[str, Any]) -> None:
        from transformers import BertConfig, BertModel

        super().__init__()
        config = BertConfig(**sizes, vocab_size=vocabulary_size, attention_probs_dropout_prob=0)
        self.bert = BertModel(config, add_pooling_layer=False)
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(config.hidden_size, class_count))

    def forward(self, ids: Tensor) -> Tensor:
        mask = ids > 0
        states = self.bert(ids, attention_mask=mask).last_hidden_state
        return self.head((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))


def main(job: dict[str, Any]) -> None:
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    if job["architecture"] == "encoder":
        model: nn.Module = Encoder(job["embedding_shape"][0], job["class_count"], job["sizes"])
    else:
        model = Cgwelstm(0.1 * torch.randn(job["embedding_shape"]), job["class_count"], job["sizes"])
    optimizer = torch.optim.Adam(model.cuda().train().parameters(), job["learning_rate"], fused=True)
    batches = [(torch.tensor(ids).cuda(), torch.tensor(targets).cuda()) for ids, targets in job["batches"]]
    seconds = []
    for _ in range(job["epoch_count"]):
        start_time = time.perf_counter()
        for ids, targets in batches:
            optimizer.zero_grad()
            with torch.autocast("cuda", torch.bfloat16):
                loss = nn.functional.cross_entropy(model(ids), targets)
            loss.backward()
            optimizer.step()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start_time)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
