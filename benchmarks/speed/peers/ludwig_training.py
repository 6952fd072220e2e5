"""Ludwig's `cnnrnn` at its defaults, on a CSV file of `text`, `label` and `split` (0, 1 or 2 for test).

It writes the Unix time at which training ended, and its predictions for the test split, as JSON.
"""

import json
import sys
import time
from pathlib import Path

import pandas as pd
from ludwig.api import LudwigModel

CONFIG = {
    "input_features": [{"name": "text", "type": "text", "encoder": {"type": "cnnrnn"}}],
    "output_features": [{"name": "label", "type": "category"}],
    "preprocessing": {"split": {"type": "fixed", "column": "split"}},
}

if __name__ == "__main__":
    posts_path, result_path = sys.argv[1:]
    model = LudwigModel(CONFIG)
    model.train(posts_path)
    end_time = time.time()
    predictions, _ = model.predict(pd.read_csv(posts_path, keep_default_na=False).query("split == 2"))
    Path(result_path).write_text(json.dumps([end_time, predictions["label_predictions"].tolist()]))
