"""Code that Python runs where no call is written. `check_` functions are as in constructs.py.

Each `unseen_` function raises for a `Strict`, which nothing passes, so its set is not complete.
"""

import operator
from dataclasses import dataclass, field
from typing import Any

from bank_errors import Busy, Declined, Expired


def decline() -> int:
    raise Declined


class Strict:
    @property
    def balance(self) -> int:
        raise Declined

    @balance.setter
    def balance(self, value: int) -> None:
        raise Expired

    def refuse(self, *args: object) -> Any:
        raise Busy

    __getattr__ = __getitem__ = __hash__ = __bool__ = __lt__ = __gt__ = refuse


def unseen_property(value: Any) -> object:
    return value.balance


def unseen_setter(value: Any) -> None:
    value.balance = 1


def unseen_missing_attribute(value: Any) -> object:
    return value.other


def unseen_getattr(value: object) -> object:
    return getattr(value, "other", None)


def unseen_computed_name(value: Strict) -> bool:
    return hasattr(value, "BALANCE".lower())


def unseen_attrgetter(value: Strict) -> object:
    return operator.attrgetter("balance")(value)


def unseen_eval(value: Strict) -> object:
    return eval("value.balance")


def unseen_item(value: Any) -> object:
    return value[0]


def unseen_loop(value: Any) -> None:
    for _ in value:
        pass


def unseen_order(value: Any) -> object:
    return max(value, value)


def check_order(n: int) -> None:
    values = [Strict(), Strict()]
    values.sort()


def check_order_of_numbers(n: int) -> object:
    return sorted([n, 1])


def check_operator_that_raises_on_no_class(n: Any) -> object:
    return n << 1


def check_container_of_values_with_no_type(n: int) -> None:
    table: dict[int, Any] = {n: n}
    table[n]


def check_hasattr(n: int) -> bool:
    return hasattr(Strict(), "balance")


def check_class_pattern(n: int) -> None:
    match Strict():
        case Strict(balance=0):
            pass


def check_or(n: int) -> object:
    return Strict() or n


def check_key(n: int) -> object:
    return {Strict(): n}


def check_loop_by_index(n: int) -> None:
    for _ in Strict():
        pass


def check_in_by_index(n: int) -> bool:
    return n in Strict()


def check_message_of_assert(n: int) -> None:
    assert n < 0, decline()


def check_default_of_a_lambda(n: int) -> object:
    return lambda amount=decline(): amount  # noqa: B008


class Sealed:
    def __setattr__(self, name: str, value: int) -> None:
        raise Declined

    def __getattribute__(self, name: str) -> int:
        raise Expired

    def __init_subclass__(cls) -> None:
        raise Busy


def check_setattr(n: int) -> None:
    Sealed().amount = n


def check_getattribute(n: int) -> int:
    return Sealed().amount


def check_init_subclass(n: int) -> None:
    class Opened(Sealed): ...


def check_body_of_a_class(n: int) -> None:
    class Account:
        limit = decline()


class Checked:
    def __set__(self, owner: object, value: int) -> None:
        raise Declined


class Wallet(dict[int, int]):
    amount = Checked()

    def __missing__(self, key: int) -> int:
        raise Expired


def check_descriptor(n: int) -> None:
    Wallet().amount = n


def check_missing_key(n: int) -> int:
    return Wallet()[n]


class Closed(type):
    def __call__(cls) -> None:
        raise Busy


class Branch(metaclass=Closed): ...


def check_metaclass(n: int) -> None:
    Branch()


@dataclass
class Loan:
    amount: int = field(default_factory=decline)


def check_default_factory(n: int) -> None:
    Loan()
