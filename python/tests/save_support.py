"""Values to save, and a comparison that tells every class and shape apart."""

import numpy as np
import scipy.sparse

import matgpu

FORMATS = ["6", "7", "7.3"]
DTYPES = ["f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "c8", "c16", "?"]


def assert_same(got, wanted, path=""):
    assert type(got) is type(wanted), path
    if isinstance(wanted, dict):
        assert list(got) == list(wanted), path
        for name in wanted:
            assert_same(got[name], wanted[name], f"{path}.{name}")
    elif isinstance(wanted, str):
        assert (got, getattr(got, "shape", ())) == (wanted, getattr(wanted, "shape", ())), path
    elif scipy.sparse.issparse(wanted):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), path
        for part in ("indptr", "indices", "data"):
            np.testing.assert_array_equal(getattr(got, part), getattr(wanted, part), path)
    else:
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), path
        assert getattr(got, "fields", ()) == getattr(wanted, "fields", ()), path
        if wanted.dtype != object:
            assert got.tobytes("F") == wanted.tobytes("F"), path
            return
        for n, pair in enumerate(zip(got.ravel("F"), wanted.ravel("F"), strict=True), 1):
            assert_same(*pair, f"{path}({n})")


def assert_holds(path, variables):
    """v7.3 keeps its variables in order of name."""
    loaded = matgpu.load(path, device="cpu")
    assert_same(dict(sorted(loaded.items())), dict(sorted(variables.items())))


def numbers(rng, shape, dtype):
    values = rng.integers(0, 100, shape) + rng.random(shape).round(2)
    if np.dtype(dtype).kind == "c":
        values = values - 1j * rng.integers(1, 100, shape)
    return (values > 50 if dtype == "?" else values).astype(dtype)


def objects(shape, make):
    return np.fromiter((make() for _ in range(np.prod(shape))), object).reshape(shape)


def random_value(rng, depth=3):
    """A value as loading gives it."""
    shape = (*rng.integers(1, 4, rng.integers(1, 3)), rng.integers(2, 4))
    if rng.random() < 0.1:
        shape = (0, *shape[1:])
    fields = [f"f{n}" + "x" * n for n in rng.permutation(30)[: rng.choice([1, 2, 3, 11])]]
    match rng.integers(8 if depth else 5):
        case 0 | 1:
            return numbers(rng, shape, rng.choice(DTYPES if 0 not in shape else DTYPES[:10]))
        case 2:
            shape = (rng.integers(50, 200), rng.integers(50, 200)) if depth > 1 else (1, 1)
            return numbers(rng, shape, rng.choice(DTYPES))
        case 3:
            return "".join(rng.choice(list(rng.choice(["ab c", "aéβ語"])), rng.integers(0, 9)))
        case 4:
            dense = numbers(rng, (7, 5), rng.choice(["f8", "c16", "?"]))
            return scipy.sparse.csc_array(dense * (rng.random((7, 5)) < 0.3))
        case 5:
            return objects(shape, lambda: random_value(rng, depth - 1))
        case 6:
            return {name: random_value(rng, depth - 1) for name in fields}
    elements = objects(shape, lambda: {name: random_value(rng, 0) for name in fields})
    return matgpu.StructArray(elements, fields)


def random_variables(seed):
    rng = np.random.default_rng(seed)
    return {f"v{n}": random_value(rng) for n in range(10)}
