"""A shop with one route. Run it with `PYTHONPATH=generated uvicorn service:app`."""

from fastapi import FastAPI
from shop_errors import BadAddress, BadOrder, OutOfStock, Rule, SupplierDown, UnknownItem, Violation
from shop_errors.fastapi import install, responses

STOCK = {"tea": 2, "rice": 40}
LARGEST_ORDER = 100

app = FastAPI(title="Shop")
install(app)


def check_address(street: str, postcode: str) -> None:
    violations = []
    if not street:
        violations.append(Violation(part="street", rule=Rule.REQUIRED, value=street))
    if not postcode.isdigit():
        violations.append(Violation(part="postcode", rule=Rule.DIGITS, value=postcode))
    if violations:
        raise BadAddress(violations)


@app.post(
    "/orders/{item}",
    responses=responses(BadOrder, BadAddress, OutOfStock, SupplierDown, UnknownItem),
)
def order(item: str, count: int, street: str = "High St", postcode: str = "1000") -> dict[str, int]:
    check_address(street, postcode)
    if count < 1:
        raise BadOrder.Empty
    if count > LARGEST_ORDER:
        raise BadOrder.TooLarge(LARGEST_ORDER)
    if item == "coffee":
        raise SupplierDown(wait=30, source=ConnectionRefusedError(111, "supplier-7"))
    if item not in STOCK:
        raise UnknownItem(item, sorted(STOCK))
    if count > STOCK[item]:
        raise OutOfStock(item, STOCK[item], days=4, shelf="B7")
    return {item: count}
