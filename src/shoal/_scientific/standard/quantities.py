"""Decimals, dates, durations and bytes. Python itself works them out, of constants."""

import datetime
import decimal
import struct
from functools import partial
from typing import Any

from shoal._frontend import compile_time
from shoal._frontend.registry import PACKAGES
from shoal._frontend.values import Builtin

_CLASSES = (decimal.Decimal, datetime.timedelta, datetime.date, datetime.datetime)


def _meaning_of(function: Any) -> Builtin | None:
    """Their constructors and their instances' methods. Those of the classes may read the clock."""
    is_pure = function in (*_CLASSES, struct.pack, struct.unpack)
    is_pure = is_pure or type(getattr(function, "__self__", None)) in _CLASSES
    return Builtin(partial(_evaluated, function)) if is_pure else None


def _evaluated(function: Any, t: Any, /, *args: Any, **kwargs: Any) -> Any:
    return compile_time.call(t, function, *args, **kwargs)


PACKAGES.update(dict.fromkeys(("_struct", "datetime", "decimal"), _meaning_of))
