"""Any model by one string. Importing this package imports no SDK."""

from tagmate.models.catalog import provider_of
from tagmate.models.ollama import local_ollama_models
from tagmate.models.providers import Providers

__all__ = ["Providers", "local_ollama_models", "provider_of"]
