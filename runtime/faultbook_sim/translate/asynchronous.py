"""cp.async, bulk copies, and the barriers in shared memory that they signal."""

from .memory import address_of, take_hints, take_space
from .operands import Register
from .statement import Statement, translates

_AWAIT_ALL = "sim_commit_copies(t); sim_await_copies(t, 0);"


def _barrier(s: Statement, operand: int) -> str:
    """The leading arguments of the engine's mbarrier functions."""
    s.ignore("b64", "acquire", "release", "relaxed", "cta", "cluster")
    s.shared_width = 8
    return f"t, {s.site}, {address_of(s, s.operands[operand], take_space(s), generic=True)}"


@translates("mbarrier")
def _mbarrier(s: Statement) -> None:
    action = s.need("init", "inval", "arrive", "arrive_drop", "test_wait", "try_wait", "expect_tx")
    if action in ("init", "inval"):
        count = s.read(s.operands[1], "u32") if action == "init" else "0"
        s.emit(f"sim_mbarrier_init({_barrier(s, 0)}, {count});")
    elif action == "expect_tx":
        s.emit(f"sim_mbarrier_arrive({_barrier(s, 0)}, 0, {s.read(s.operands[1], 'u32')}, 0);")
    elif action.endswith("wait"):
        s.take("parity")
        s.pause()
        s.result("pred", f"sim_mbarrier_test({_barrier(s, 1)}, {s.read(s.operands[2], 'u32')})")
    else:
        s.take("noComplete")
        amount = s.read(s.operands[2], "u32") if len(s.operands) > 2 else "1"
        counts = f"1, {amount}" if s.take("expect_tx") else f"{amount}, 0"
        drops = int(action == "arrive_drop")
        s.emit(f"u64 state = sim_mbarrier_arrive({_barrier(s, 1)}, {counts}, {drops});")
        s.result("b64", "state")


def _copy_bulk(s: Statement) -> None:
    if s.take("commit_group", "wait_group"):
        s.take("read")  # bulk copies are complete from the start
        return
    take_hints(s)
    signals = s.need("mbarrier::complete_tx::bytes", "bulk_group") != "bulk_group"
    to, source = (address_of(s, operand, take_space(s), generic=True) for operand in s.operands[:2])
    size = s.read(s.operands[2], "u32")
    s.shared_width = 8
    s.emit(f"sim_copy_bulk(t, {s.site}, {to}, {source}, {size});")
    if signals:
        barrier = address_of(s, s.operands[3], "shared", generic=True)
        s.emit(f"sim_mbarrier_arrive(t, {s.site}, {barrier}, 0, -{size}, 0);")


@translates("cp")
def _copy_async(s: Statement) -> None:
    s.need("async")
    if s.take("bulk"):
        _copy_bulk(s)
    elif s.take("mbarrier"):
        s.need("arrive")
        s.emit(_AWAIT_ALL)
        s.emit(f"sim_mbarrier_arrive({_barrier(s, 0)}, {int(bool(s.take('noinc')))}, 0, 0);")
    elif s.take("commit_group"):
        s.emit("sim_commit_copies(t);")
    elif s.take("wait_group"):
        s.emit(f"sim_await_copies(t, {s.read(s.operands[0], 'u32')});")
    elif s.take("wait_all"):
        s.emit(_AWAIT_ALL)
    else:
        take_hints(s)
        to, source, size_operand, *rest = s.operands
        addresses = f"{address_of(s, to, take_space(s))}, {address_of(s, source, take_space(s))}"
        size = s.shared_width = s.constant(size_operand)
        present = str(size)
        if rest and isinstance(rest[0], Register) and rest[0].bits == 1:
            present = f"{s.read(rest[0], 'pred')} ? 0 : {size}"
        elif rest:
            present = s.read(rest[0], "u32")
        s.emit(f"sim_copy_async(t, {addresses}, {present}, ACCESS({s.site}, WRITE, {size}));")
