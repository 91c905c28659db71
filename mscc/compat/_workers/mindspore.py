"""Installs the alias in a process that `multiprocessing` spawned, which inherits `sys.path` but no import hooks."""

import importlib
import sys

from mscc.compat import install

del sys.modules[__name__]
install()
importlib.import_module(__name__)
