"""Check out a basket: the bill is wrong and nothing raises. Find the two bugs.

The goods cost 58.00 euros, the coupon takes 10% off, and postage is 4.50, so the bill should be
56.70. Things to try: `continue`, then `watch lines` and `reverse-continue`; `blame lines[4]`;
`findings`. Fix a bug in this file, rewind to before it, and `reload`.
"""

import operator
from typing import Annotated, Any, TypedDict

from graphdbg.core.dropin import END, START, Send, StateGraph

PRICES = {"kettle": 3400, "tea": 600, "mug": 900}
COUPONS = {"WELCOME10": 10}
POSTAGE = 450
FREE_POSTAGE_FROM = 7500

Update = dict[str, Any]


class Item(TypedDict):
    name: str
    quantity: int


class Line(TypedDict):
    label: str
    cents: int


class Order(TypedDict, total=False):
    basket: list[Item]
    coupon: str
    percent_off: int
    address: str
    lines: Annotated[list[Line], operator.add]
    total: int
    receipt: str


def subtotal(order: Order) -> int:
    return sum(line["cents"] for line in order["lines"])


def open_order(order: Order) -> Update:
    return {"basket": [item for item in order["basket"] if item["quantity"] > 0]}


def each_item(order: Order) -> list[Send]:
    return [Send("price_item", item) for item in order["basket"]]


def price_item(item: Item) -> Update:
    label = f"{item['quantity']} × {item['name']}"
    return {"lines": [Line(label=label, cents=PRICES[item["name"]] * item["quantity"])]}


def check_coupon(order: Order) -> Update:
    return {"percent_of": COUPONS.get(order.get("coupon", "").upper(), 0)}


def apply_discount(order: Order) -> Update:
    percent = order.get("percent_off", 0)
    return {"lines": [Line(label=f"{percent}% off", cents=-subtotal(order) * percent // 100)]}


def postage_due(order: Order) -> str:
    return "free" if subtotal(order) >= FREE_POSTAGE_FROM else "due"


def add_postage(order: Order) -> Update:
    return {"lines": [Line(label="postage", cents=POSTAGE)]}


def tidy_address(order: Order) -> Update:
    return {**order, "address": " ".join(order["address"].split()).title()}


def add_up(order: Order) -> Update:
    return {"total": subtotal(order)}


def write_receipt(order: Order) -> Update:
    rows = [*order["lines"], Line(label="total", cents=order["total"])]
    table = [f"{row['label']:<14}{row['cents'] / 100:>8.2f}" for row in rows]
    return {"receipt": "\n".join([order["address"], *table])}


builder = StateGraph(Order)
builder.add_node(open_order)
builder.add_node(price_item)
builder.add_sequence([check_coupon, apply_discount])
builder.add_node(add_postage)
builder.add_sequence([tidy_address, add_up, write_receipt])
builder.add_edge(START, "open_order")
builder.add_conditional_edges("open_order", each_item, ["price_item"])
builder.add_edge("price_item", "check_coupon")
builder.add_conditional_edges(
    "apply_discount", postage_due, {"due": "add_postage", "free": "tidy_address"}
)
builder.add_edge("add_postage", "tidy_address")
builder.add_edge("write_receipt", END)
graph = builder.compile(name="checkout")

if __name__ == "__main__":
    basket = [Item(name="kettle", quantity=1), Item(name="tea", quantity=4)]
    order = Order(basket=basket, coupon="welcome10", address="12  harbour road,  cork")
    print(graph.invoke(order)["receipt"])
