"""Usage: python client.py ADDRESS ITEM COUNT"""

import sys

import httpx
from shop_errors import BadOrder, OutOfStock, ShopError, from_problem


def order(address: str, item: str, count: int) -> None:
    response = httpx.post(f"{address}/orders/{item}", params={"count": count})
    if response.is_error:
        raise from_problem(response.json())


try:
    order(sys.argv[1], sys.argv[2], int(sys.argv[3]))
    print("ordered")
except OutOfStock as error:
    print(f"take {error.left}, or come back on {error.restock.isoformat()}")
except BadOrder.TooLarge as error:
    print(f"order at most {error.most}")
except ShopError as error:
    print(f"{error.code}: {error}")
