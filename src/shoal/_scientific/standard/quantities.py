"""Decimals, dates and durations, which Python itself works out, so they must be constants."""

import datetime
import decimal
from functools import partial
from typing import Any

from shoal._frontend import compile_time
from shoal._frontend.registry import PACKAGES
from shoal._frontend.values import Builtin

_CLASSES = (decimal.Decimal, datetime.timedelta, datetime.date, datetime.datetime)


def _meaning_of(function: Any) -> Builtin | None:
    """Their constructors and their instances' methods. Those of the classes may read the clock."""
    is_pure = function in _CLASSES or type(getattr(function, "__self__", None)) in _CLASSES
    return Builtin(partial(_evaluated, function)) if is_pure else None


def _evaluated(function: Any, t: Any, /, *args: Any, **kwargs: Any) -> Any:
    return compile_time.call(t, function, *args, **kwargs)


PACKAGES.update(dict.fromkeys(("datetime", "decimal"), _meaning_of))
