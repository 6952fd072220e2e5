import pytest

from moodvane.training.neural.runtime import initialize_backend


@pytest.fixture(scope="session")
def keras():
    """Import Keras lazily, after initializing TensorFlow as the train stage does."""
    initialize_backend("cpu")
    import keras

    return keras
