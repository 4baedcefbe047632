"""The `shoal` logger. It is silent unless the program or `SHOAL_LOG` says otherwise."""

import logging
import os

logger = logging.getLogger("shoal")
logger.addHandler(logging.NullHandler())

if _level := os.environ.get("SHOAL_LOG", "").strip().upper():
    _handler = logging.StreamHandler()
    _handler.setFormatter(logging.Formatter("shoal: %(message)s"))
    logger.addHandler(_handler)
    if _level in logging.getLevelNamesMapping():
        logger.setLevel(_level)
    else:
        logger.warning("SHOAL_LOG is %r, which is no level. Use debug, info or warning.", _level)
