"""Replicas of a model on Ray: a predictor for Ray Data, and deployments for Ray Serve."""

from ..extras import needs

with needs("ort_cl.ray", "pip install 'ort-cl[ray]'"):
    from .generator_server import GeneratorServer
    from .openai_server import OpenAIServer
    from .predictor import Predictor
    from .session_server import SessionServer

__all__ = ["GeneratorServer", "OpenAIServer", "Predictor", "SessionServer"]
