"""Checkpoints of models and frames from libraries that `make test-full` installs."""

import pytest

import checkpoint_kernels
import harness
from checkpoint_kernels import compare_with_control

pytestmark = [pytest.mark.full, pytest.mark.unsanitized, pytest.mark.timeout(300)]
start = checkpoint_kernels.start

PRELUDE = f"""
    import sys; sys.path.append({str(harness.ROOT / "build/checkpoint-libraries")!r})
    import numpy as np, pandas as pd
    X = np.random.default_rng(0).random((60, 3)); y = (X.sum(1) > 1.5).astype(int)
    df = pd.DataFrame({{"x": np.arange(10.0), "y": np.arange(10.0) * 2 + X[:10, 0],
        "g": list("ab") * 5}})
"""

MODELS = [
    (
        """
        from sklearn import cluster, compose, decomposition, ensemble, linear_model, model_selection
        from sklearn import neighbors, neural_network, pipeline, preprocessing, svm, tree
        from sklearn.feature_extraction.text import TfidfVectorizer
        scaled = pipeline.make_pipeline(
            compose.make_column_transformer((preprocessing.StandardScaler(), [0, 1])),
            decomposition.PCA(), linear_model.LogisticRegression())
        models = [model.fit(X, y) for model in (
            scaled, ensemble.RandomForestClassifier(5),
            ensemble.GradientBoostingClassifier(n_estimators=3),
            ensemble.HistGradientBoostingClassifier(max_iter=3), svm.SVC(), cluster.KMeans(2),
            neighbors.KNeighborsClassifier(), neural_network.MLPClassifier(4, max_iter=5),
            model_selection.GridSearchCV(tree.DecisionTreeClassifier(), {"max_depth": [1, 2]}))]
        words = TfidfVectorizer().fit(["aa bb", "bb cc"])
        hot = preprocessing.OneHotEncoder().fit(df[["g"]])
        """,
        """([model.predict(X[:5]) for model in models], words.transform(["bb aa"]).toarray(),
            hot.categories_)""",
    ),
    (
        """
        import statsmodels.api as sm, statsmodels.formula.api as smf
        fitted = smf.ols("y ~ center(x) + C(g) + np.sqrt(x)", df).fit(); report = fitted.summary()
        simple = smf.ols("y ~ x", df).fit()
        plain, series = sm.Logit(y, X).fit(), sm.tsa.ARIMA(X[:, 0], order=(1, 0, 0)).fit()
        """,
        """(fitted.predict({'x': [5], 'g': ['a']}), simple.predict({'x': [5]}), plain.params,
            series.forecast(2), str(report))""",
    ),
    (
        """
        import networkx, sympy
        from mpmath import mp, mpf; mp.dps = 30; third = mpf(1) / 3
        graph = networkx.path_graph(3); nodes = graph.nodes; graph.degree
        t, f = sympy.Symbol("t", positive=True), sympy.Function("f")
        formula, matrix = sympy.sin(t) / 2 + f(t) + sympy.Float(1.5), sympy.Matrix([[t, 1]])
        numeric, solved = sympy.lambdify(t, sympy.sin(t)), sympy.solve(t**2 - 2)
        poly = sympy.Poly(t**2)
        as_written = sympy.factor(2 * t + 2), sympy.sympify("sin(pi) + 1 < 2", evaluate=False)
        """,
        """
        graph.add_edge(2, 3); mp.dps += 5
        (list(nodes), formula.diff(t), formula.has(f), matrix.T, numeric(1.0), solved, poly, third,
         mpf(2) / 3, as_written)
        """,
    ),
]

THREAD_POOLS = [
    (
        """
        import polars as pl
        pl.DataFrame({"n": range(50_000), "s": ["a", "b"] * 25_000}).write_csv("rows.csv")
        frames = [pl.read_csv("rows.csv") for _ in range(5)]
        frame, column, lazy = frames[0], frames[1]["s"], frames[2].lazy().filter(pl.col("n") < 3)
        """,
        "frame is frames[0], frames[4].sum(), column.n_unique(), lazy.collect()",
    ),
    (
        """
        import xgboost
        boosted = xgboost.XGBClassifier(n_estimators=20, n_jobs=2).fit(X, y)
        booster = xgboost.train({"nthread": 2}, xgboost.DMatrix(X, y), 3)
        """,
        "boosted.predict_proba(X[:3]), booster.inplace_predict(X[:3])",
    ),
]


def test_fitted_models_come_back_the_same(start):
    assert compare_with_control(start, MODELS, PRELUDE, verify=True) == ({}, {})


def test_a_model_that_would_be_fitted_again_to_changed_data_is_named(start):
    code = """
        import statsmodels.formula.api as smf
        fitted = smf.ols("y ~ center(x)", df).fit(); df["x"] *= 100
    """
    lost, differences = compare_with_control(start, [(code, "fitted.predict({'x': [5]})")], PRELUDE)
    assert (list(lost), differences) == (["fitted"], {})


@pytest.mark.parametrize("verify", [False, True])
def test_objects_that_need_a_pool_of_threads_are_saved(start, verify):
    assert compare_with_control(start, THREAD_POOLS, PRELUDE, verify=verify) == ({}, {})
