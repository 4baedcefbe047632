"""Optimizers whose whole state lives on the device, so that a step can be recorded."""

from shoal.optim._optimizers import SGD, Adam, AdamW
from shoal.optim._scaler import LossScaler

__all__ = ["SGD", "Adam", "AdamW", "LossScaler"]
