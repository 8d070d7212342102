"""What a run or an analysis may report."""

import pytest
from pydantic import ValidationError

from initlab_shared.schemas.analyses import AnalysedLayer
from initlab_shared.schemas.results import Epoch, Layer, LayerStatistics

SIZES = {"layer": "fc", "kind": "linear", "count": 2, "fan_in": 1, "fan_out": 2}


@pytest.mark.parametrize(
    ("model", "required", "misspelt"),
    [
        (Epoch, {"epoch": 1, "seconds": 1}, "test_acuracy"),
        (Layer, SIZES | {"rule": "test"}, "expected_sd"),
        (LayerStatistics, {}, "gradiant_norm"),
        (AnalysedLayer, SIZES | {"shape": [2, 1]}, "tail_alfa"),
    ],
)
def test_a_misspelt_key_is_an_error(model, required, misspelt):
    model(**required)
    with pytest.raises(ValidationError, match=misspelt):
        model(**required, **{misspelt: 0.5})
