import time

__version__ = "0.2.0"
# The release of MindSpore whose API mscc follows.
API_VERSION = "2.10.0"
# A source file that has changed since then may differ from the code that this process runs.
IMPORTED_AT = time.time()
