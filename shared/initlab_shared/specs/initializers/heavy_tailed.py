"""Power laws, their heavy-tailed controls, and the distribution of trained weights."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from initlab_shared.specs.base import Id, refuse
from initlab_shared.specs.initializers.base import FanScaled, Magnitude

PAPER = "Xing, Sun, Shao and Sui 2022, DOI 10.19678/j.issn.1000-3428.0062017"

MIN_RATIO = 1.001
MAX_RATIO = 1e9


class PowerLaw(FanScaled):
    """A law that is either scaled to each layer, or fixed by `x_min` and the option `upper`."""

    upper: ClassVar[str]

    alpha: float = Field(default=2.0, ge=0, le=10)
    """The exponent of the density."""
    ratio: Annotated[float, Field(ge=MIN_RATIO, le=MAX_RATIO)] | None = 100.0
    """Where the power law ends, as a multiple of the minimum magnitude. Null in a fixed law."""
    x_min: Magnitude | None = None
    """The minimum magnitude, for one fixed law in every layer in place of He's variance."""

    @model_validator(mode="before")
    @classmethod
    def _fixed_law_has_no_ratio(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("x_min") is not None:
            return {"ratio": None} | given
        return given

    @model_validator(mode="after")
    def _is_scaled_or_fixed(self) -> Self:
        has_upper = self.model_dump()[self.upper] is not None
        if has_upper != (self.x_min is not None):
            refuse("x_min" if has_upper else self.upper, f"Give x_min and {self.upper} together.")
        if not has_upper:
            if self.ratio is None:
                refuse("ratio", f"Give either ratio, or x_min and {self.upper}.")
            return self
        because = f"x_min and {self.upper} fix the law"
        if self.ratio is not None:
            refuse("ratio", f"ratio would have no effect, because {because}.")
        self._refuse_changes("scale", "mode", because=because)
        if not MIN_RATIO <= self.span() <= MAX_RATIO:
            refuse(
                self.upper,
                f"The power law must end between {MIN_RATIO:g} and {MAX_RATIO:g} times "
                f"x_min, and this one ends at {self.span():g} times.",
            )
        return self

    def fixed_end(self) -> float | None:
        """The magnitude at which a fixed law ends."""
        raise NotImplementedError

    def span(self) -> float:
        """`ratio`, or the ratio that a fixed law implies."""
        if self.ratio is not None:
            return self.ratio
        end = self.fixed_end()
        assert end is not None
        assert self.x_min is not None
        return end / self.x_min


class Nspl(PowerLaw):
    """The normalized symmetric power law, at He's variance unless `x_min` and `x_max` fix it.

    The formula and its defaults are initlab's reconstruction from the paper's prose. The paper
    redraws conv weights only: `layers=conv, bias=keep`.
    """

    formula = (
        "p(w) ∝ |w|^−alpha for x_min ≤ |w| ≤ x_max = ratio · x_min; Var(w) = scale² · 2 / fan_in"
    )
    source = PAPER
    upper = "x_max"

    name: Literal["nspl"]
    x_max: Magnitude | None = None
    """With `x_min`: the maximum magnitude."""

    def fixed_end(self) -> float | None:
        return self.x_max


class TruncatedPowerLaw(PowerLaw):
    """A power law with an exponential cut-off: what the NSPL paper observed and left untried."""

    formula = (
        "p(w) ∝ |w|^−alpha · exp(−lambda |w|) for |w| ≥ x_min, with 1 / lambda = ratio · x_min; "
        "Var(w) = scale² · 2 / fan_in"
    )
    source = PAPER
    upper = "lambda"

    name: Literal["truncated_power_law"]
    decay: Magnitude | None = Field(default=None, alias="lambda")
    """With `x_min`: the rate of the cut-off."""

    def fixed_end(self) -> float | None:
        return self.decay and 1 / self.decay


class Laplace(FanScaled):
    """Laplace noise at He's variance: peaked and heavy-tailed, with no power law."""

    formula = "p(w) ∝ exp(−√2 |w| / std); std² = scale² · 2 / fan_in"
    source = "A control for NSPL"

    name: Literal["laplace"]


class StudentT(FanScaled):
    """Student's t at He's variance: a Gaussian centre with power-law tails."""

    formula = "w = std · √((df − 2) / df) · t(df); std² = scale² · 2 / fan_in"
    source = "A control for NSPL"

    name: Literal["student_t"]
    df: float = Field(default=5.0, gt=2, le=1_000)
    """Degrees of freedom. The variance exists above 2, and the kurtosis above 4."""


class Empirical(FanScaled):
    """Independent draws from the distribution of a trained network's weights, layer by layer."""

    formula = (
        "w = Q(u), u ~ U(0, 1), where Q interpolates the quantiles of the analysed layer of the "
        "same kind at the nearest relative depth"
    )
    source = f"The direct test of the premise of {PAPER}"

    name: Literal["empirical"]
    analysis: Id
    """The id of an analysis that has succeeded."""
    variance: Literal["he", "own"] = "he"
    """Rescale each layer to He's variance, or keep the trained layer's own."""

    @model_validator(mode="after")
    def _has_one_scale(self) -> Self:
        if self.variance == "own":
            self._refuse_changes("mode", because="variance=own does not depend on a fan")
        return self

    def analysis_id(self) -> int:
        return self.analysis
