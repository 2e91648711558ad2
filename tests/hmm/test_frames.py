"""DataFrames as they come: ids, labels, columns by name, and errors that say where."""

import pickle

import dask
import dask.bag
import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fastkernels
from fastkernels import GMMHMM, HMM, CategoricalHMM, GaussianHMM, HMMClassifier, Mixture, PoissonHMM
from fastkernels.distributions import Categorical, Normal, Poisson
from fastkernels.engine import rows

LENGTHS = [90, 60, 150]
WORDS = np.array(["calm", "gale", "rain"])


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    state = np.arange(300) // 25 % 2
    return pd.DataFrame(
        {
            "id": np.repeat(["c", "a", "b"], LENGTHS),
            "when": pd.date_range("2020-01-01", periods=300),
            "level": rng.normal(3 * state),
            "count": rng.poisson(2 + 6 * state),
            "sky": WORDS[state + (rng.random(300) < 0.3)],
            "x": rng.normal(size=300),
        },
        index=np.arange(300) + 1000,
    )


def interleaved(frame):
    return frame.iloc[frame.groupby("id").cumcount().argsort(kind="stable")]


def mixed(**options):
    emissions = {"level": Normal(), "count": Poisson(), "sky": Categorical()}
    return HMM(2, emissions, random_state=0, **options)


@pytest.mark.parametrize(
    ("make", "column"),
    [(GaussianHMM, "level"), (GMMHMM, "level"), (PoissonHMM, "count"), (CategoricalHMM, "sky")],
)
def test_groups_equal_lengths_however_the_rows_are_mixed(frame, make, column):
    plain = make(2, random_state=0).fit(frame[[column]], LENGTHS)
    shuffled = interleaved(frame)
    model = make(2, random_state=0).fit(shuffled[["id", column]], groups="id")
    assert_allclose(model.transmat_, plain.transmat_)
    for method in ("predict", "predict_proba", "filter"):
        expected = getattr(plain, method)(frame[[column]], LENGTHS)[shuffled.index - 1000]
        assert_allclose(getattr(model, method)(shuffled), expected)
        assert_allclose(getattr(model, method)(shuffled, groups=list(shuffled["id"])), expected)
    for method in ("score", "score_sequences", "bic", "aic", "forecast", "forecast_observations"):
        expected = getattr(plain, method)(frame[[column]], lengths=LENGTHS)
        assert_allclose(getattr(model, method)(shuffled, groups="id"), expected)


def test_known_states_and_weights_follow_their_rows_and_ids(frame):
    states, shuffled = (frame["level"] > 1.5).astype(int), interleaved(frame)
    plain = GaussianHMM(2).fit(frame[["level"]], LENGTHS, states, sample_weight=[2, 0, 1])
    weights = pd.Series({"a": 0, "b": 1, "c": 2})
    model = GaussianHMM(2).fit(
        shuffled.set_index("id")[["level"]],
        states=states[shuffled.index],
        groups="id",
        sample_weight=weights,
    )
    assert_allclose(model.means_, plain.means_)


@pytest.mark.parametrize(
    "labels",
    [
        ["A", "C", "T"],
        [-1, 5, 2020],
        [0.5, 1.5, 2.5],
        [("a", 1), ("a", 2), ("b", 0)],
        [1, "b", 2.5],
    ],
)
def test_labels_of_any_type_are_symbols(frame, labels, tmp_path):
    symbols = pd.Series(WORDS.searchsorted(frame["sky"]))
    column = symbols.map(dict(enumerate(labels))).mask(symbols.index % 17 == 0).to_frame("sky")
    model = HMM(2, Categorical(), random_state=0).fit(column)
    assert set(model.emissions_.labels.tolist()) == set(labels)
    numbered = column["sky"].map({x: n for n, x in enumerate(model.emissions_.labels.tolist())})
    plain = CategoricalHMM(2, random_state=0).fit(numbered.to_numpy(float)[:, None])
    assert_allclose(model.emissions_.probabilities, plain.emissionprob_)
    assert set(model.sample(200, 0)[0].ravel().tolist()) == set(labels)
    fastkernels.save(model, tmp_path / "model.npz")
    assert fastkernels.load(tmp_path / "model.npz").score(column) == model.score(column)


def test_letters_and_words_in_every_container():
    text = "".join(np.random.default_rng(0).choice(list("ACGT"), 200))
    model = CategoricalHMM(2, random_state=0).fit(text)
    assert model.labels_.tolist() == list("ACGT")
    letters = list(text)
    for X in (letters, np.array(letters), pd.Series(letters, dtype="category"), [letters]):
        assert model.score(X) == model.score(text)
    assert model.score([letters[:50], letters[50:]]) == model.score(text, [50, 150])
    online = model.online_filter()
    assert_allclose([online.update(letter) for letter in text[:9]], model.filter(text[:9]))
    with pytest.raises(ValueError, match="2 sequences of letters"):
        model.fit([text[:50], text[50:]])
    assert model.fit(np.arange(40)[:, None] % 3).labels_ is None


def test_columns_are_chosen_by_name(frame):
    model = mixed().fit(frame, groups="id")
    assert model.feature_names_in_.tolist() == ["level", "count", "sky"]
    assert model.emissions_["sky"].labels.tolist() == WORDS.tolist()
    score = model.score(frame[["sky", "count", "level"]], LENGTHS)
    columns = {name: frame[name].tolist() for name in ("id", "sky", "count", "level")}
    for X in (
        frame[frame.columns[::-1]],
        pl.DataFrame(columns),
        [g for _, g in frame.groupby("id")],
    ):
        assert model.score(X) == pytest.approx(score)
    assert pickle.loads(pickle.dumps(model)).score(frame) == score
    assert clone(model).fit(frame, groups="id").score(frame) == score
    drawn, _ = model.sample(50)
    assert list(drawn) == ["level", "count", "sky"]
    assert np.isfinite(model.score(drawn))
    online = model.online_filter()
    beliefs = [online.update(row) for _, row in frame[:5].iterrows()]
    assert_allclose(np.vstack([*beliefs, online.update(frame[5:90])]), model.filter(frame[:90]))


def test_an_online_row_may_have_gaps_of_any_kind(frame):
    model, row = mixed().fit(frame), frame.iloc[0].to_dict()
    expected = model.filter(frame[:1].assign(level=np.nan, sky=None))[0]
    for gap in (None, np.nan, pd.NA):
        assert_allclose(model.online_filter().update(row | {"level": gap, "sky": gap}), expected)
    with pytest.raises(ValueError, match="'count' of X has -1"):
        model.online_filter().update(row | {"count": -1})


def test_edits_to_a_part_are_noticed(frame):
    model = mixed().fit(frame, groups="id")
    before = model.score(frame)
    model.emissions_["level"].means[0] += 1
    assert model.score(frame) < before - 10


@pytest.mark.parametrize(
    ("column", "value", "reason"),
    [
        ("count", -1, "whole numbers"),
        ("level", np.inf, "infinity"),
        ("level", "high", "numbers"),
        ("sky", "snow", "labels"),
        ("x", np.nan, "covariate"),
    ],
)
@pytest.mark.parametrize("kind", [HMM, Mixture])
def test_errors_name_the_column_and_the_row(frame, kind, column, value, reason):
    emissions = {"level": Normal(covariates=["x"]), "count": Poisson(), "sky": Categorical()}
    model = kind(2, emissions, random_state=0).fit(frame)
    bad = frame.astype({column: object} if isinstance(value, str) else {})
    bad.loc[1123, column] = value
    for call in [model.score, model.predict] + [clone(model).fit] * (column != "sky"):
        with pytest.raises(ValueError, match=rf"'{column}'.* row 123 \(index 1123\).*{reason}"):
            call(bad)
    with pytest.raises(ValueError, match=f"no column '{column}'"):
        model.score(frame.drop(columns=column))


def test_drop_ins_name_the_row_too(frame):
    bad = interleaved(frame)[["id", "count"]].reset_index(drop=True)
    bad.loc[7, "count"] = -3
    with pytest.raises(ValueError, match="'count' of X has -3 in row 7"):
        PoissonHMM(2).fit(bad, groups="id")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "ID"}, "no such column"),
        ({"groups": [1, 2]}, "each of the 300 rows"),
        ({"groups": [1] * 299 + [None]}, "no id in row 299"),
        ({"groups": "id", "lengths": LENGTHS}, "not both"),
        ({"groups": "id", "sample_weight": {"a": 1}}, "the id 'c'"),
        ({"groups": "id", "sample_weight": np.ones(299)}, "3 sequences"),
    ],
)
def test_bad_groups_are_refused(frame, options, message):
    with pytest.raises(ValueError, match=message):
        mixed().fit(frame, **options)


def test_a_classifier_shares_labels_and_ignores_new_ones():
    X, y = [list("aabab"), list("abaab"), list("ccdcd"), list("dcdcc")], [0, 0, 1, 1]
    classifier = HMMClassifier(CategoricalHMM(1)).fit(X, y)
    assert_array_equal(classifier.predict([list("azb"), list("dzc")]), [0, 1])


def test_dask_collections_of_frames(frame):
    pieces = [piece for _, piece in frame.groupby("id", sort=False)]
    local, lazy = mixed().fit(pieces), [dask.delayed(piece) for piece in pieces]
    with dask.config.set(scheduler="synchronous"):
        assert mixed().fit(lazy).score(lazy) == pytest.approx(local.score(pieces), abs=0.05)
        mixture = Mixture(2, mixed().emissions, random_state=0)
        table = dask.dataframe.from_pandas(frame, npartitions=3)
        with pytest.raises(ValueError, match="not a Dask DataFrame") as refusal:
            mixed().fit(table, groups="id")
        remedy = str(refusal.value).split("pass ")[1].rstrip(".")
        whole = dask.dataframe.from_pandas(frame, npartitions=1)
        bag = eval(remedy, {"dask": dask, "X": whole, "ID": "id"})
        assert local.score(bag) == pytest.approx(local.score(pieces))
        score = clone(mixture).fit(table).score_samples(table).mean().compute()
    assert score == pytest.approx(mixture.fit(frame).score(frame), abs=1e-3)


@pytest.mark.parametrize("kind", [HMM, Mixture])
def test_large_arrays_are_read_by_blocks(frame, kind, tmp_path, monkeypatch):
    np.save(tmp_path / "X.npy", frame[["x", "count", "level"]].to_numpy())
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = kind(2, {2: Normal(covariates=[0]), 1: Poisson()}, random_state=0)
    expected = clone(model).fit(X).score(X)
    for module in (rows, fastkernels.distributions.design, fastkernels.engine.sequences):
        monkeypatch.setattr(module, "LARGEST_COPY_BYTES", 0)
    assert model.fit(X).score(X) == pytest.approx(expected)
