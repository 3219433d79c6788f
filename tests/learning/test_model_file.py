import h5py
import numpy as np
import pytest
from flax import nnx

from thermojax.errors import InputError
from thermojax.learning import initialise, read_model, save_model

X = np.linspace(-1, 1, 12, dtype=np.float32).reshape(4, 3)


def network(width):
    return lambda rngs: nnx.Sequential(
        nnx.Linear(3, width, rngs=rngs), nnx.BatchNorm(width, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)
    )


@pytest.fixture(scope="module")
def model():
    model = initialise(network(5), 3)
    model(X + 2)  # moves the running statistics
    model.eval()
    return model


@pytest.fixture
def path(model, tmp_path):
    save_model(tmp_path / "m.h5", "test model", model, {"width": 5}, normalisation={"mean": [1.5, 2]})
    return tmp_path / "m.h5"


@pytest.mark.parametrize(("half", "tolerance"), [(False, 0), (True, 2e-3)])
def test_a_model_comes_back(model, path, half, tolerance):
    save_model(
        path, "test model", model, {"width": 5}, normalisation={"mean": [1.5]}, about={"é": 1}, half=half
    )
    file = read_model(path, "test model")
    restored = file.restore(network(file.configuration["width"]))
    np.testing.assert_allclose(restored(X), model(X), rtol=0, atol=tolerance)
    assert file.about == {"é": 1} and file.normalisation["mean"].tolist() == [1.5]
    restored.train()
    assert (restored(X) == 0).any()  # its dropout has keys


def test_another_kind_or_network_is_refused(path):
    with pytest.raises(InputError, match=r"m.h5: holds 'test model', not 'other'"):
        read_model(path, "other")
    with pytest.raises(InputError, match=r"'layers.0.bias' has shape \(5,\), not \(6,\)"):
        read_model(path, "test model").restore(network(6))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("weights/layers.0.bias", None, "'layers.0.bias' is missing"),
        ("weights/layers.0.bias", np.full(5, np.nan), "finite numbers"),
        ("configuration", "{", "damaged"),
        ("weights", None, "damaged"),
    ],
)
def test_damage_is_named(path, name, value, message):
    with h5py.File(path, "a") as file:
        del file[name]
        if value is not None:
            file[name] = value
    with pytest.raises(InputError, match=message):
        read_model(path, "test model").restore(network(5))
