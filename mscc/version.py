__version__ = "0.1.0"
# The release of MindSpore whose API mscc follows.
API_VERSION = "2.10.0"
