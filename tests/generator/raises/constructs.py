"""Each `check_` function is run with 0, 1 and 2, and must raise just what is inferred for it.

Its set must be complete, unless its name ends in `_unresolved`.
"""

import abc
import asyncio
import contextlib
import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import bank_errors as errors
from bank_errors import BankError, Busy, CardError, Declined, Expired, Frozen, Garbled
from bank_errors import Declined as Refused


def decline() -> None:
    raise Declined


def expire() -> None:
    raise Expired


def charge(n: int) -> None:
    if n == 0:
        decline()
    if n == 1:
        expire()
    raise Frozen.ByBank


def check_calls_and_cases(n: int) -> None:
    charge(n)


def check_other_exceptions_are_left_out(n: int) -> None:
    raise ValueError(n)


def check_except(n: int) -> None:
    try:
        charge(n)
    except (Declined, KeyError):
        return


def check_except_of_a_category(n: int) -> None:
    try:
        charge(n)
    except CardError as error:
        raise Busy from error


def check_except_of_another_case(n: int) -> None:
    try:
        charge(n)
    except Frozen.ByOwner:
        raise Busy from None


def check_else_is_not_covered(n: int) -> None:
    try:
        int("x" * n or "0")
    except (BankError, ValueError):
        expire()
    else:
        decline()


def check_bare_raise(n: int) -> None:
    try:
        charge(n)
    except Declined:
        raise
    except BankError:
        return


def check_raise_of_the_caught_error(n: int) -> None:
    try:
        charge(n)
    except Frozen:
        return
    except Exception as error:
        raise error


def check_finally(n: int) -> None:
    try:
        decline()
    finally:
        if n:
            expire()


def check_finally_that_returns(n: int) -> int:
    try:
        charge(n)
    finally:
        return n  # noqa: B012


def check_suppress(n: int) -> None:
    with contextlib.suppress(Expired, Frozen):
        charge(n)


def check_except_star(n: int) -> None:
    try:
        raise ExceptionGroup("both", [Declined(), Expired()])
    except* Declined:
        pass


def check_plain_except_misses_a_group(n: int) -> None:
    try:
        raise ExceptionGroup("one", [Declined()])
    except Declined:
        return


Lapsed = Expired
CARD_ERRORS = (Declined, Lapsed)
pay = charge


def check_aliases(n: int) -> None:
    local = errors.Busy
    raise Refused if n == 0 else Lapsed() if n == 1 else local()


def check_aliases_of_functions_and_tuples(n: int) -> None:
    try:
        pay(n)
    except CARD_ERRORS:
        return


def check_recursion(n: int) -> None:
    if n == 0:
        decline()
    odd(n - 1)


def odd(n: int) -> None:
    if n == 0:
        expire()
    check_recursion(n - 1)


class Card:
    def __init__(self, n: int = 1) -> None:
        if n == 0:
            raise Frozen.ByOwner

    @property
    def balance(self) -> int:
        raise Declined

    @balance.setter
    def balance(self, amount: int) -> None:
        raise Expired

    @functools.cached_property
    def limit(self) -> int:
        raise Busy

    def __add__(self, other: int) -> int:
        raise Declined

    def __rmul__(self, other: int) -> int:
        raise Expired

    def __lt__(self, other: int) -> bool:
        raise Busy

    def __getitem__(self, key: int) -> int:
        raise Declined

    def __setitem__(self, key: int, value: int) -> None:
        raise Expired

    def __contains__(self, key: int) -> bool:
        raise Busy

    def __call__(self) -> None:
        raise Declined

    def __iter__(self) -> Iterator[int]:
        yield 0
        raise Expired

    def __str__(self) -> str:
        raise Busy

    @classmethod
    def blocked(cls) -> "Card":
        return cls(0)

    @staticmethod
    def verify() -> None:
        raise Declined


def check_constructor(n: int) -> None:
    Card(n)


def check_class_and_static_methods(n: int) -> None:
    Card.blocked() if n else Card.verify()


def check_properties(n: int, card: Card = Card()) -> int:  # noqa: B008
    return card.balance if n else card.limit


CARD = Card()


def check_property_setter(n: int) -> None:
    CARD.balance = n


def check_operators(n: int) -> object:
    return CARD + 1 if n == 0 else 2 * CARD if n == 1 else CARD < 3


def check_item_operators(n: int) -> object:
    if n == 0:
        CARD[0] = 1
    return CARD[0] if n == 1 else 0 in CARD


def check_call_iteration_and_text(n: int) -> object:
    return CARD() if n == 0 else sorted(CARD) if n == 1 else f"{CARD}"


@dataclass
class Receipt:
    total: int
    on_print: Callable[[], None] = expire

    def __post_init__(self) -> None:
        if not self.total:
            raise Declined


def check_dataclass(n: int) -> None:
    Receipt(n)


class Till:
    def __init__(self, n: int) -> None:
        self.n = n

    def __enter__(self) -> Card:
        if self.n == 0:
            raise Busy
        return CARD

    def __exit__(self, *details: object) -> None:
        if self.n == 1:
            raise Expired


def check_context_manager(n: int) -> None:
    with Till(n) as card:
        card.verify()


@contextlib.contextmanager
def retrying_later() -> Iterator[None]:
    try:
        yield
    except Declined as error:
        raise Busy from error


def check_manager_from_a_generator(n: int) -> None:
    with retrying_later():
        charge(n)


def check_manager_with_nothing_to_catch(n: int) -> None:
    with retrying_later():
        expire()


@retrying_later()
def check_manager_as_a_decorator(n: int) -> None:
    charge(n)


class Account(abc.ABC):
    @abc.abstractmethod
    def debit(self) -> None: ...

    def close(self) -> None:
        self.debit()


class Savings(Account):
    def debit(self) -> None:
        raise Declined


class Loan(Account):
    def debit(self) -> None:
        raise Expired

    def close(self) -> None:
        super().close()


class Unrelated:
    def debit(self) -> None:
        raise Busy


def check_overrides(n: int) -> None:
    account: Account = [Savings(), Loan()][n % 2]
    account.close()


def check_one_subclass(n: int) -> None:
    Savings().debit()


class Signer(Protocol):
    def sign(self, n: int) -> None: ...


class Pen:
    def sign(self, n: int) -> None:
        raise Declined


class Stamp:
    def sign(self, n: int) -> None:
        raise Expired


def sign(signer: Signer) -> None:
    signer.sign(0)


def check_protocol(n: int) -> None:
    sign(Pen() if n else Stamp())


TABLE = {0: decline, 1: expire}
_REGISTERED: list[Callable[[], None]] = []
_REGISTERED.append(lambda: CARD.verify())


def check_table_of_functions(n: int) -> None:
    TABLE[n % 2]()


def check_table_that_is_filled(n: int) -> None:
    for step in _REGISTERED:
        step()


def refusal(n: int) -> BankError:
    return Declined() if n else Frozen.ByBank()


def noted(error: BankError) -> BankError:
    error.add_note("noted")
    return error


def require(holds: bool, kind: type[BankError]) -> None:
    if not holds:
        raise kind


def check_error_from_a_function(n: int) -> None:
    raise refusal(n)


def check_error_through_a_function(n: int) -> None:
    noted(Busy())
    raise noted(Expired())


def check_class_through_a_function(n: int) -> None:
    require(n > 0, Declined)


def check_another_class_through_it(n: int) -> None:
    require(n > 0, Busy)


class Job:
    def __init__(self) -> None:
        self.error: BankError | None = None

    def run(self, n: int) -> None:
        try:
            charge(n)
        except CardError as error:
            self.error = error
        except Frozen:
            return

    def finish(self) -> None:
        if self.error:
            raise self.error


def check_stored_error(n: int) -> None:
    job = Job()
    job.run(n)
    job.finish()


def check_collected_errors(n: int) -> None:
    found: list[BankError] = []
    found.append(Declined() if n else Expired())
    raise found[0]


def check_thread_pool(n: int) -> None:
    with ThreadPoolExecutor() as pool:
        pool.submit(charge, n).result()


def check_caught_from_a_future(n: int) -> None:
    with ThreadPoolExecutor() as pool:
        for future in as_completed([pool.submit(charge, n)]):
            with contextlib.suppress(CardError):
                future.result()


async def check_to_thread(n: int) -> None:
    await asyncio.to_thread(charge, n)


async def charge_later(n: int) -> None:
    charge(n)


async def check_task_group(n: int) -> None:
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(charge_later(n))
    except* Frozen:
        pass


async def check_task_that_is_awaited_later(n: int) -> None:
    task = asyncio.create_task(charge_later(n))
    with contextlib.suppress(Declined):
        await task


async def check_gather(n: int) -> None:
    await asyncio.gather(*(charge_later(each) for each in [n]))


def check_coroutine_that_is_run(n: int) -> None:
    asyncio.run(charge_later(n))


def check_functions_handed_to_builtins(n: int) -> None:
    if n:
        list(map(lambda _: decline(), [n]))  # noqa: C417
    functools.partial(expire)()


def check_generator(n: int) -> Iterator[int]:
    yield 0
    charge(n)


def check_generator_that_is_consumed_later(n: int) -> None:
    with contextlib.suppress(Declined):
        numbers = enumerate(check_generator(n))
    with contextlib.suppress(Expired):
        for _ in numbers:
            pass


def check_generator_that_is_dropped(n: int) -> None:
    check_generator(n)


async def statements(n: int):
    yield 0
    charge(n)


async def check_async_generator(n: int) -> None:
    async for _ in statements(n):
        pass


@errors.paying()
def check_boundary_as_a_decorator(n: int) -> None:
    charge(n)


@errors.paying()
def check_boundary_on_a_generator(n: int) -> Iterator[int]:
    yield from check_generator(n)


def check_boundary_with_statuses(n: int) -> None:
    with errors.dialling():
        errors.checked("dial", n)


def check_converting(n: int) -> str:
    with errors.converting():
        return Path("absent").read_text()


def check_context(n: int) -> int:
    with errors.context(Garbled):
        return int("x")


def ignoring(*kinds):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            try:
                return function(*args, **kwargs)
            except kinds:
                return None

        return wrapper

    return decorate


@ignoring(Declined)
def check_decorator_that_catches(n: int) -> None:
    charge(n)


@ignoring(Frozen)
@functools.cache
def check_the_same_decorator_elsewhere(n: int) -> None:
    decline()


def check_caller_of_a_decorated_function(n: int) -> None:
    check_decorator_that_catches(n)


def check_closure(n: int) -> None:
    def inner() -> None:
        decline()

    def unused() -> None:
        expire()

    inner()


def run_hook(hook: Callable[[], None]) -> None:
    hook()


def check_hook_unresolved(n: int) -> None:
    run_hook(decline)


def check_another_hook_unresolved(n: int) -> None:
    run_hook(expire)


def check_getattr_unresolved(n: int) -> None:
    getattr(n, "bit_" + "length")()


def check_any_unresolved(n: Any) -> None:
    n.bit_length()


def check_caller_unresolved(n: int) -> None:
    check_any_unresolved(n)
    decline()


def check_catching_all_that_is_not_known(n: Any) -> None:
    with contextlib.suppress(BankError):
        n.bit_length()


class Lenient:
    def __enter__(self) -> None: ...

    def __exit__(self, kind: object, error: object, trace: object) -> bool:
        return isinstance(error, CardError)


def check_context_manager_that_catches(n: int) -> None:
    with Lenient():
        charge(n)


class Ignoring:
    def __init__(self, kind: type[BankError]) -> None:
        self.kind = kind

    def charge(self, n: int) -> None:
        with contextlib.suppress(self.kind):
            try:
                charge(n)
            except self.kind:
                return


def check_handler_that_differs_by_instance(n: int) -> None:
    [Ignoring(Expired), Ignoring(Declined), Ignoring(Declined)][n].charge(n)


def check_except_star_raises_a_group(n: int) -> None:
    with contextlib.suppress(Declined):
        try:
            decline()
        except* Declined:
            raise


def collect(found: list[BankError]) -> None:
    found.append(Declined())


def check_list_that_a_callee_fills(n: int) -> None:
    found: list[BankError] = [Expired()]
    collect(found)
    raise found[n % 2]


def check_text_that_is_not_ascii(n: int) -> str:
    return f"é{n.bit_length()}" + "é".upper() + str(CARD.limit)


def check_else_of_each_statement(n: int) -> None:
    for _ in range(n):
        break
    else:
        decline()
    while n == 2:
        break
    else:
        expire()
    try:
        pass
    except Busy:
        return
    else:
        raise Busy


def check_a_poisoned_error_passes_a_boundary(n: int) -> None:
    with errors.skipping():
        raise errors.Stolen if n else Declined
