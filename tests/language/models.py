"""A family of classes, as a modeller might write them."""

import abc
import math
from dataclasses import dataclass, field
from typing import ClassVar


class Law(abc.ABC):
    by_tag: ClassVar[dict] = {}
    scale = 2.0

    def __init_subclass__(cls, tag=None, **options):
        super().__init_subclass__(**options)
        Law.by_tag[tag] = cls

    def __init__(self, k=1.0, **others):
        super().__init__(**others)
        self.k = k

    @abc.abstractmethod
    def rate(self, x): ...

    @classmethod
    def of_half_life(cls, time):
        return cls(k=math.log(2) / time)

    def doubled(self):
        return type(self)(k=2 * self.k)

    def warm(self):
        self.k += 1


class Linear(Law, tag="linear"):
    order = 1

    def rate(self, x):
        return self.k * x * self.scale


class Square(Law, tag="square"):
    scale = 3.0

    def __init__(self, floor=0.5, **others):
        super().__init__(**others)
        self.floor = floor

    @property
    def order(self):
        return 2

    def rate(self, x):
        return self.k * x * x * type(self).scale + self.floor


class Leaking:
    def __init__(self, leak=0.25, **others):
        self.leak = leak
        super().__init__(**others)

    def rate(self, x):
        return super().rate(x) + self.leak


class LeakingSquare(Leaking, Square):
    @property
    def order(self):
        return super().order + 1


@dataclass(order=True)
class Point:
    x: float
    y: float = 1.0

    def __post_init__(self):
        self.total = self.x + self.y


@dataclass
class Marked(Point):
    mark: float = field(default=2.0, kw_only=True, compare=False)

    def __post_init__(self):
        super().__post_init__()
        self.total += self.mark
