"""User objects: the program's own things, kept alive by the graphs that use them."""

from collections import Counter

from ..entry import UInt, entry, put
from ..state import Driver
from ..status import require
from ..work import Graph, Resource

_MOVE = 1


class UserObject(Resource):
    noun = "user object"

    def __init__(self, data: int, destructor: int, references: int) -> None:
        super().__init__(None)
        self.data, self.destructor, self.references = data, destructor, references


def retain_all(driver: Driver, held: Counter[int]) -> None:
    for handle, count in held.items():
        retain(driver, handle, count)


def release_all(driver: Driver, held: Counter[int]) -> None:
    for handle, count in held.items():
        release(driver, handle, count)


@entry("cuUserObjectCreate")
def create(driver: Driver, handle: int, data: int, destructor: int, references: UInt) -> None:
    require(handle and destructor and references, "it needs a destructor and a reference")
    put(handle, "Q", driver.add(UserObject(data, destructor, references)))


@entry("cuUserObjectRetain")
def retain(driver: Driver, handle: int, count: UInt) -> None:
    driver.find(UserObject, handle).references += count


@entry("cuUserObjectRelease")
def release(driver: Driver, handle: int, count: UInt) -> None:
    thing = driver.find(UserObject, handle)
    require(count <= thing.references, f"there are only {thing.references} references")
    thing.references -= count
    if not thing.references:
        driver.remove(thing)
        driver.call_back(thing.destructor, thing.data)


@entry("cuGraphRetainUserObject")
def give_to_graph(driver: Driver, graph: int, handle: int, count: UInt, flags: UInt) -> None:
    held = driver.find(Graph, graph).held
    retain(driver, handle, 0 if flags & _MOVE else count)
    held[handle] += count


@entry("cuGraphReleaseUserObject")
def take_from_graph(driver: Driver, graph: int, handle: int, count: UInt) -> None:
    held = driver.find(Graph, graph).held
    require(count <= held[handle], f"the graph holds only {held[handle]} references")
    held -= Counter({handle: count})
    release(driver, handle, count)
