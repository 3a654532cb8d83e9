import os

import matplotlib
import pytest
from hypothesis import settings

# The tests run on two workers, so each takes one core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
matplotlib.use("Agg")
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
