"""Cells such as an agent writes, for the start-up section."""

_DATA = """
rng = np.random.default_rng(0)
df = pd.DataFrame({"x": rng.normal(size=200), "z": rng.normal(size=200)})
df["y"] = 2 * df.x - df.z + rng.normal(size=200)
"""


def _first_cell(imports, work):
    return f"import numpy as np\nimport pandas as pd\n{imports}{_DATA}{work}"


# What it leads to, the cell, and the target.
FIRST_CELLS = [
    (
        "a fitted scikit-learn model",
        _first_cell(
            "from sklearn.linear_model import LinearRegression",
            "assert LinearRegression().fit(df[['x', 'z']], df.y).coef_[0] > 1",
        ),
        20,
    ),
    (
        "a fitted statsmodels model",
        _first_cell(
            "import statsmodels.formula.api as smf",
            "assert smf.ols('y ~ x + z', df).fit().params['x'] > 1",
        ),
        20,
    ),
    (
        "a seaborn chart",
        _first_cell(
            "import matplotlib.pyplot as plt\nimport seaborn as sns",
            "sns.scatterplot(df, x='x', y='y'); plt.show()",
        ),
        10,
    ),
    (
        "a Plotly figure",
        _first_cell("import plotly.express as px", "px.scatter(df, x='x', y='y').show()"),
        10,
    ),
    # Where there is a Chromium, the bridge also draws the figure with it, and the peer does not.
    (
        "that figure's JSON, with no picture",
        _first_cell("import plotly.express as px", "px.scatter(df, x='x', y='y').to_json()"),
        10,
    ),
]

REPORT = "report.xlsx"
CELLS = [
    "import numpy as np\nimport pandas as pd\nimport matplotlib.pyplot as plt\n"
    "import seaborn as sns\nfrom sklearn.linear_model import LinearRegression\n"
    "from sklearn.model_selection import train_test_split",
    """rng = np.random.default_rng(0)
count = 5000
units = rng.integers(1, 20, count)
pd.DataFrame({
    "day": pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(0, 365, count), "D"),
    "shop": rng.integers(0, 40, count),
    "units": np.where(rng.random(count) < 0.02, np.nan, units),
    "revenue": (units * rng.normal(12, 2, count)).round(2),
}).to_csv("orders.csv", index=False)
regions = rng.choice(["north", "south", "east", "west"], 40)
pd.DataFrame({"shop": range(40), "region": regions}).to_csv("shops.csv", index=False)""",
    "orders = pd.read_csv('orders.csv', parse_dates=['day']); orders.head()",
    "shops = pd.read_csv('shops.csv'); shops.head()",
    "orders.info()",
    "orders.isna().sum()",
    "orders = orders.dropna().drop_duplicates(); len(orders)",
    "orders['month'] = orders.day.dt.month; orders.describe()",
    "sales = orders.merge(shops, on='shop'); sales.head()",
    "by_region = sales.groupby('region').revenue.agg(['sum', 'mean']); by_region",
    "monthly = sales.pivot_table('revenue', 'month', 'region', 'sum'); monthly",
    "sales[['units', 'revenue', 'month']].corr()",
    "train, test = train_test_split(sales, random_state=0); inputs = ['units', 'month']",
    "model = LinearRegression().fit(train[inputs], train.revenue); model.coef_",
    "model.score(test[inputs], test.revenue)",
    "monthly.plot(title='Revenue by month'); plt.show()",
    "sns.histplot(sales, x='revenue', bins=20); plt.show()",
    "sns.boxplot(sales, x='region', y='revenue'); plt.show()",
    f"with pd.ExcelWriter({REPORT!r}) as book:\n"
    "    by_region.to_excel(book, sheet_name='regions')\n"
    "    monthly.to_excel(book, sheet_name='months')",
    "print(f'{len(sales)} orders, {sales.revenue.sum():,.0f} in all')",
]
