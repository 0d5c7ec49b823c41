"""An HTTP API in the manner of OpenAI's, as an ASGI application."""

from ..extras import needs

with needs("serving", "pip install 'ort-cl[serve]'"):
    from .access import Access
    from .app import create_app
    from .embedder import Embedder, is_embedding_model

__all__ = ["Access", "Embedder", "create_app", "is_embedding_model"]
