"""`mindspore.multiprocessing` is Python's own, with preparations for a fork that mscc makes by itself."""

import multiprocessing
from multiprocessing import *  # noqa: F403

__all__ = multiprocessing.__all__
