"""Runs inside a sandbox: summarises a year of made-up sales, and draws them."""

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.dates import DateFormatter, MonthLocator

sales = pd.read_csv("sales.csv", parse_dates=["month"])
sales["revenue"] = sales["units"] * sales["unit_price"]
monthly = sales.pivot_table(index="month", columns="region", values="revenue")

summary = sales.groupby("region")[["units", "revenue"]].sum()
summary["growth"] = monthly.iloc[-3:].sum() / monthly.iloc[:3].sum() - 1
print("Sales by region, with growth from the first quarter to the last\n")
formats = {"units": "{:,}".format, "revenue": "${:,.0f}".format, "growth": "{:+.0%}".format}
print(summary.reset_index().to_string(index=False, formatters=formats, col_space=9), end="\n\n")

figure, axes = plt.subplots(figsize=(8, 4.5))
for region in monthly:
    axes.plot(monthly.index, monthly[region] / 1000, marker="o", label=region)
axes.set(title="Monthly revenue by region, 2026", ylabel="Revenue (thousand $)", ylim=(0, 18))
axes.xaxis.set(major_locator=MonthLocator(), major_formatter=DateFormatter("%b"))
axes.spines[["top", "right"]].set_visible(False)
axes.grid(axis="y", alpha=0.3)
axes.legend(loc="lower right", ncols=3, frameon=False)
plt.show()
