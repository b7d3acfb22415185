"""A shop with one route. Run it with `PYTHONPATH=generated uvicorn service:app`."""

from datetime import date

from fastapi import FastAPI
from shop_errors import BadOrder, OutOfStock, SupplierDown, UnknownItem
from shop_errors.fastapi import install, responses

STOCK = {"tea": 2, "rice": 40}
LARGEST_ORDER = 100

app = FastAPI(title="Shop")
install(app)


@app.post("/orders/{item}", responses=responses(BadOrder, OutOfStock, SupplierDown, UnknownItem))
def order(item: str, count: int) -> dict[str, int]:
    if count < 1:
        raise BadOrder.Empty
    if count > LARGEST_ORDER:
        raise BadOrder.TooLarge(LARGEST_ORDER)
    if item == "coffee":
        raise SupplierDown(wait=30, source=ConnectionRefusedError(111, "supplier-7"))
    if item not in STOCK:
        raise UnknownItem(item)
    if count > STOCK[item]:
        raise OutOfStock(item, STOCK[item], restock=date(2030, 1, 2), shelf="B7")
    return {item: count}
