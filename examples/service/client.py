"""Usage: python client.py ADDRESS ITEM QUERY"""

import sys

import httpx
from shop_errors import BadAddress, BadOrder, OutOfStock, ShopError, SupplierDown, from_problem


def order(address: str, item: str, query: str) -> None:
    response = httpx.post(f"{address}/orders/{item}?{query}")
    if response.is_error:
        raise from_problem(response.json())


try:
    order(*sys.argv[1:])
    print("ordered")
except OutOfStock as error:
    print(f"{error}; come back in {error.days} days")
except BadOrder.TooLarge as error:
    print(f"order at most {error.most}")
except BadAddress as error:
    print("mend", ", ".join(each.part for each in error.violations))
except SupplierDown as error:
    print(f"{error}; try again")
except ShopError as error:
    print(f"{error.code}: {error}")
