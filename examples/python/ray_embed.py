"""Embeds texts on two Ray workers. Each takes a GPU if the cluster has two."""

import os
from pathlib import Path
from typing import Any

os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # despite its name, keeps Ray on 127.0.0.1 on Linux too

import numpy as np
import ray
from huggingface_hub import hf_hub_download

from ort_cl.ray import Predictor
from ort_cl.text.tokenizer import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
LONGEST = 256


class Embedder(Predictor):
    def __init__(self, model: Any, path: str) -> None:
        """model is a session or a path. The tokenizer is found from path."""
        super().__init__(model)
        self._tokenizer = Tokenizer(Path(path))

    def __call__(self, batch: Any) -> dict[str, Any]:
        rows = [self._tokenizer.encode(str(text))[:LONGEST] for text in batch["text"]]
        ids = np.array([row + [0] * (max(map(len, rows)) - len(row)) for row in rows])  # 0 is the padding's id
        mask = (ids != 0).astype(np.int64)
        result = super().__call__({**batch, "input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})
        sums = (result.pop("last_hidden_state") * (mask[..., None] == 1)).sum(axis=1)
        return {**result, "vector": sums / np.linalg.norm(sums, axis=1, keepdims=True)}


def embed(texts: list[str], model: Any, path: str, embedder: type[Embedder] = Embedder) -> Any:
    return ray.data.from_items([{"text": text} for text in texts]).map_batches(
        embedder,
        fn_constructor_args=(model, path),
        batch_size=64,
        compute=ray.data.ActorPoolStrategy(size=2),
        num_gpus=int(ray.cluster_resources().get("GPU", 0) >= 2),
    )


if __name__ == "__main__":
    ray.init(include_dashboard=False)
    path, _ = (hf_hub_download(REPOSITORY, name) for name in ("onnx/model.onnx", "tokenizer.json"))
    for row in embed(["A cat sits.", "Stocks fell."], path, path).take_all():
        print(row["text"], row["vector"][:4])
