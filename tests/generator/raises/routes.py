"""Each route is asked with 0, 1 and 2, and must answer with just the errors inferred for it."""

from typing import Annotated

from bank_errors import Busy, Declined, Expired, Frozen
from bank_errors.fastapi import install
from fastapi import APIRouter, Depends, FastAPI

app = FastAPI()
install(app)


def signed_in(n: int) -> int:
    if n == 0:
        raise Frozen.ByBank
    return n


async def funded(n: Annotated[int, Depends(signed_in)]) -> int:
    if n == 1:
        raise Declined
    return n


def open_hours(n: int) -> None:
    if n == 2:
        raise Busy


class Card:
    def __init__(self, user: int = Depends(signed_in)) -> None:
        raise Expired


Funded = Annotated[int, Depends(funded)]
router = APIRouter(dependencies=[Depends(open_hours)])


@app.get("/by_default")
def by_default(user: int = Depends(signed_in)) -> None:
    raise Expired


@app.get("/by_alias")
async def by_alias(user: Funded) -> None: ...


@app.get("/by_class")
def by_class(card: Annotated[Card, Depends()]) -> None: ...


@app.get("/by_decorator", dependencies=[Depends(funded)])
def by_decorator() -> None: ...


@router.get("/by_router")
def by_router() -> None: ...


app.include_router(router, dependencies=[Depends(signed_in)])
