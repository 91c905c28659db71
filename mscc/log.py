"""Logging, as in `mindspore.log`. It goes to the standard logger "mscc", which by default shows warnings and worse."""

import logging

from mscc.names import explains_missing_names

_logger = logging.getLogger("mscc")
debug, info, warning, error, critical = _logger.debug, _logger.info, _logger.warning, _logger.error, _logger.critical

__all__ = ["critical", "debug", "error", "info", "warning"]

__getattr__ = explains_missing_names(globals())
