"""Serves a language model on this machine until Ctrl-C. Try it with:

curl -N 127.0.0.1:8000 -d '{"messages": [{"role": "user", "content": "Name a blue flower."}]}'
"""

import os
from typing import Any

os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # despite its name, keeps Ray on 127.0.0.1 on Linux too

import ray
from ray import serve

from ort_cl.ray import GeneratorServer

ray.init(include_dashboard=False)
gpus = int(ray.cluster_resources().get("GPU", 0))
deployment: Any = GeneratorServer  # Serve's decorator has made the class a Deployment
replicas = deployment.options(num_replicas=max(gpus, 1), ray_actor_options={"num_gpus": min(gpus, 1)})
serve.start(http_options={"host": "127.0.0.1", "port": 8000})
serve.run(replicas.bind("HuggingFaceTB/SmolLM2-135M-Instruct", precision="fp16"), blocking=True)
