"""Save and load estimators as arrays and plain values. docs/model-files.md gives the format."""

import json
import math
import os
import zipfile
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import read_array, write_array
from scipy.sparse import csr_matrix

from fastkernels import __version__
from fastkernels.engine.files import replacing

__all__ = ["load", "save"]

FORMAT = "fastkernels-model"
VERSION = 1
MANIFEST = "model.json"

# The only classes that a file can name, and the module that exports each.
CLASSES = {
    **dict.fromkeys(("GaussianMixture", "Mixture", "GMMClassifier"), "mixture"),
    **dict.fromkeys(("RBFClassifier", "RBFRegressor"), "rbf"),
    **dict.fromkeys(("CategoricalHMM", "GaussianHMM", "GMMHMM", "PoissonHMM"), "hmm"),
    **dict.fromkeys(("MLPClassifier", "MLPRegressor", "Perceptron"), "mlp"),
    **dict.fromkeys(("HMM", "HMMClassifier", "MultinomialHMM", "Durations", "Logistic"), "hmm"),
    **dict.fromkeys(("Categorical", "Multinomial", "Normal", "Poisson"), "distributions"),
    **dict.fromkeys(("Gamma", "NegativeBinomial", "StudentT", "VonMises"), "distributions"),
    **dict.fromkeys(("VariationalCategoricalHMM", "VariationalGaussianHMM"), "vhmm"),
    "BayesianGaussianMixture": "mixture",
    "MarkovChain": "markov",
    "OccupancyModel": "spectrum",
}
BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def save(model: Any, path: str | os.PathLike) -> None:
    """Write an estimator to a file. If that fails, a file that was there stays whole.

    Parameters
    ----------
    model : fastkernels estimator
        Fitted or not.
    path : path
        Used as given; ``.npz`` is the usual ending.

    Raises
    ------
    TypeError
        If the model is, or holds, something that the format cannot store.
    """
    if not _is_allowed(type(model)):
        raise TypeError(
            f"save takes fastkernels' own estimators, not {type(model).__module__}."
            f"{type(model).__name__}. For a pipeline or a subclass, use pickle."
        )
    arrays: list[np.ndarray] = []
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"fastkernels {__version__}",
        "model": _encode(model, arrays, type(model).__name__),
    }
    # ZipInfo's fixed date makes equal models give equal bytes.
    with replacing(Path(path)) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                write_array(member, array, allow_pickle=False)


def load(path: str | os.PathLike) -> Any:
    """Read an estimator that `save` wrote. No code in the file is ever run.

    Parameters
    ----------
    path : path

    Returns
    -------
    estimator

    Raises
    ------
    ValueError
        If the file is damaged, is not a model file, or has a newer format.
    """
    with open(path, "rb") as file:
        is_zip = file.read(2) == b"PK"
        try:
            if not is_zip:
                raise _Refusal("is not a fastkernels model file")
            with zipfile.ZipFile(file) as archive:
                return _read_model(archive)
        except _Refusal as refusal:
            raise ValueError(f"{path} {refusal}.") from None
        except Exception as error:  # Damage can surface as nearly anything in zipfile or NumPy.
            raise ValueError(f"{path} is truncated or damaged ({error}).") from error


class _Refusal(Exception):
    """What is wrong with a file, worded to follow its name."""


def _class_named(name: str) -> type:
    if name not in CLASSES:
        raise _Refusal(f"holds a {name!r}, which fastkernels {__version__} does not know")
    return getattr(import_module(f"fastkernels.{CLASSES[name]}"), name)


def _is_allowed(kind: type) -> bool:
    return kind.__name__ in CLASSES and _class_named(kind.__name__) is kind


def _encode(value: Any, arrays: list[np.ndarray], where: str) -> Any:
    """Turn a value into JSON data, appending its arrays to `arrays`."""

    def inner(item: Any) -> Any:
        return _encode(item, arrays, where)

    match value:
        case np.ndarray() if value.dtype.hasobject:
            return {"objects": inner(value.ravel().tolist()), "shape": value.shape}
        case np.ndarray() | np.generic():
            arrays.append(np.asarray(value))
            return {"array" if isinstance(value, np.ndarray) else "scalar": len(arrays) - 1}
        case float() if not math.isfinite(value):
            return {"float": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [inner(item) for item in value]
        case tuple():
            return {"tuple": inner(list(value))}
        case dict():
            return {"dict": [inner(list(pair)) for pair in value.items()]}
        case csr_matrix():
            return {
                "sparse": inner((value.data, value.indices, value.indptr)),
                "shape": value.shape,
            }
        case np.random.RandomState():
            return {"random_state": inner(value.get_state(legacy=False))}
        case np.random.Generator():
            return {"generator": inner(value.bit_generator.state)}
        case _ if _is_allowed(type(value)):
            state = {
                name: _encode(item, arrays, f"{where}.{name}")
                for name, item in (value.__getstate__() or {}).items()
                if name != "_cache"
            }
            return {"class": type(value).__name__, "state": state}
        case _ if hasattr(value, "__array__"):  # Such as a pandas Series given as a parameter.
            return inner(np.asarray(value))
    raise TypeError(f"{where} holds a {type(value).__name__}, which a model file cannot store.")


def _decode(data: Any, array_numbered: Callable[[int], np.ndarray]) -> Any:
    """The inverse of `_encode`."""

    def inner(item: Any) -> Any:
        return _decode(item, array_numbered)

    match data:
        case None | bool() | int() | float() | str():
            return data
        case list():
            return [inner(item) for item in data]
        case {"objects": list(items), "shape": list(shape)}:
            return np.fromiter(inner(items), object, len(items)).reshape(shape)
        case {"sparse": parts, "shape": list(shape)}:
            return csr_matrix(inner(parts), tuple(shape))
        case {"array": int(number)}:
            return array_numbered(number)
        case {"scalar": int(number)}:
            return array_numbered(number)[()]
        case {"float": str(text)}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(inner(items))
        case {"dict": list(pairs)}:
            return dict(inner(pairs))
        case {"random_state": state}:
            legacy = np.random.RandomState(_bit_generator(inner(state)))
            legacy.set_state(inner(state))
            return legacy
        case {"generator": state}:
            return np.random.Generator(_bit_generator(inner(state)))
        case {"class": str(name), "state": dict(state)}:
            model: Any = object.__new__(_class_named(name))
            restore = getattr(model, "__setstate__", vars(model).update)
            restore({key: inner(item) for key, item in state.items()})
            return model
    raise ValueError(f"unknown entry {str(data)[:60]}")


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    if state["bit_generator"] not in BIT_GENERATORS:
        raise ValueError("unknown random number generator")
    generator = getattr(np.random, state["bit_generator"])()
    generator.state = state
    return generator


def _read_model(archive: zipfile.ZipFile) -> Any:
    # Members are stored uncompressed, so a model is never much larger than its file.
    packed = any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist())
    if packed or MANIFEST not in archive.namelist():
        raise _Refusal("is an archive, but not one that fastkernels.save wrote")
    manifest = json.loads(archive.read(MANIFEST))
    if manifest.get("format") != FORMAT:
        raise _Refusal("is not a fastkernels model file")
    if manifest["version"] > VERSION:
        raise _Refusal(
            f"has format {manifest['version']}, and fastkernels {__version__} reads formats up to "
            f"{VERSION}. Upgrade fastkernels"
        )

    @cache
    def array_numbered(number: int) -> np.ndarray:
        with archive.open(f"{number}.npy") as member:
            array = read_array(member, allow_pickle=False)
            if member.read(1):  # The checksum is verified only at the end of a member.
                raise ValueError("an array is shorter than its entry")
        return array.astype(array.dtype.newbyteorder("="), copy=False)

    model = _decode(manifest["model"], array_numbered)
    if not _is_allowed(type(model)):
        raise _Refusal("holds no estimator")
    return model
