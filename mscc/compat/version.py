"""Libraries choose their code by MindSpore's version, so the alias gives that of the API, and not mscc's own."""

from mscc.version import API_VERSION

__all__ = ["__version__"]

__version__ = API_VERSION
