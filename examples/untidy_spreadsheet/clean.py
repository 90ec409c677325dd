"""Runs inside a sandbox: cleans a made-up spreadsheet export, and returns a table and two charts.

    cd examples/untidy_spreadsheet && cellbridge exec -u export.csv -o charts clean.py

The export has a title, a repeated header, subtotals, merged cells, a doubled row, two date formats,
European numbers, a refund in brackets, and names in any letter case.
"""

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display


def to_euros(amounts: "pd.Series[str]") -> "pd.Series[float]":
    plain = amounts.str.replace(r"[^\d,]", "", regex=True).str.replace(",", ".")
    euros = plain.astype(float)
    return euros.mask(amounts.str.startswith("("), -euros)


export = pd.read_csv("export.csv", sep=";", skiprows=3, dtype=str, encoding="utf-8-sig")
export.columns = pd.Index(["date", "city", "product", "units", "amount"])
stated_total = to_euros(export.loc[export["date"] == "Grand total", "amount"]).item()

orders = export[export["product"].notna() & (export["city"] != "City")].drop_duplicates()
# A merged cell is exported once, in its first row.
orders[["date", "city"]] = orders[["date", "city"]].ffill()
day_first = pd.to_datetime(orders["date"], format="%d.%m.%Y", errors="coerce")
orders["date"] = day_first.fillna(pd.to_datetime(orders["date"], format="ISO8601", errors="coerce"))
for column in ("city", "product"):
    orders[column] = orders[column].str.strip().str.title()
orders["amount"] = to_euros(orders["amount"])

if orders["date"].isna().any() or abs(orders["amount"].sum() - stated_total) > 0.005:
    raise ValueError("the cleaned rows do not add up to the export's own total")

by_city = orders.groupby("city", as_index=False).agg(
    orders=("amount", "size"), euros=("amount", "sum")
)
by_city = by_city.sort_values("euros", ascending=False, ignore_index=True)
display(by_city)

figure, axes = plt.subplots(figsize=(7, 4))
axes.bar(by_city["city"], by_city["euros"])
axes.set(title="Sales by city, January to June 2026", ylabel="Sales (€)")
plt.show()

months = pd.Grouper(key="date", freq="MS")
monthly = orders.groupby([months, "product"])["amount"].sum().unstack(fill_value=0)
figure, axes = plt.subplots(figsize=(7, 4))
for product in monthly:
    axes.plot(monthly.index, monthly[product], marker="o", label=product)
axes.set(title="Monthly sales by product", ylabel="Sales (€)")
axes.legend()
plt.show()
