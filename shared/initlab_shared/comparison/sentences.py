"""A contrast's verdict in one sentence."""

from dataclasses import dataclass

from initlab_shared.comparison import formatting
from initlab_shared.comparison.formatting import count
from initlab_shared.comparison.intervals import LEVEL
from initlab_shared.comparison.power import MAX_SEEDS, SeedsNeeded, half_width
from initlab_shared.comparison.stopping import Judgement, Schedule


@dataclass(frozen=True)
class Sentence:
    """`str()` gives the claim, its evidence in brackets, and any clauses after semicolons."""

    arm: str
    baseline: str
    unit: str
    judgement: Judgement
    schedule: Schedule
    needed: SeedsNeeded | None

    def __str__(self) -> str:
        judged = self.judgement
        if judged.evidence.verdict == "pending":
            clauses = [self._pending(), self._out_of_reach()]
        elif judged.checkpoint is None:
            clauses = [f"No verdict on {self.arm} against {self.baseline}", self._missing()]
        else:
            clauses = [self._claim(), self._broken(), self._missing(), self._seeds_needed()]
        return "; ".join(filter(None, clauses)) + "."

    def _pending(self) -> str:
        judged, text = self.judgement, f"No verdict yet on {self.arm} against {self.baseline}"
        if self.schedule.auto and judged.checkpoint:
            return (
                f"{text} (open at {judged.checkpoint} seeds, going on to {judged.next_checkpoint})"
            )
        left = sum(judged.missing[state] for state in ("queued", "running", "absent"))
        return f"{text} ({count(left, 'planned run')} still to end)"

    def _out_of_reach(self) -> str | None:
        evidence, last = self.judgement.last_open, self.schedule.family.checkpoints[-1]
        if not (self.schedule.auto and evidence and evidence.estimate and evidence.margin):
            return None
        width = half_width(evidence.estimate, last.seeds, self.schedule.level(last.share))
        if width < evidence.margin:
            return None
        return (
            f"the margin of {self._amount(evidence.margin)} is out of reach, since {last.seeds} "
            f"seeds will give about ±{self._amount(width)}"
        )

    def _claim(self) -> str:
        evidence, arm, baseline = self.judgement.evidence, self.arm, self.baseline
        if evidence.verdict == "neither_trains":
            return f"Neither {arm} nor {baseline} trains (every run diverged or ended at chance)"
        if evidence.all_broken:
            goal = "reaches the target" if self.unit == "epochs" else "has a finite loss"
            return f"Neither {arm} nor {baseline} {goal}"
        if evidence.test is None:
            return f"No verdict on {arm} against {baseline} (it takes at least 2 shared seeds)"
        if evidence.verdict == "inconclusive" and evidence.test == "fisher":
            return f"Too few runs for a verdict on {arm} against {baseline}"
        if evidence.verdict == "inconclusive":
            claim = f"No clear difference between {arm} and {baseline}"
        elif evidence.verdict == "equivalent":
            claim = f"{arm} is within {self._amount(evidence.margin or 0)} of {baseline}"
        else:
            claim = f"{arm} is {evidence.verdict} than {baseline}"
        if evidence.test == "paired_t" and any(evidence.broken):
            claim += " when both reach the target" if self.unit == "epochs" else " when both train"
        claim += f" ({self._support()})"
        if evidence.verdict != "equivalent" and (evidence.p_equivalence or 1) < LEVEL:
            claim += f", though by less than the margin of {self._amount(evidence.margin or 0)}"
        return claim

    def _support(self) -> str:
        evidence, parts = self.judgement.evidence, []
        if evidence.interval and evidence.estimate:
            low, high = (formatting.brief(end, self.unit, "+") for end in evidence.interval)
            parts.append(f"{self._amount(evidence.estimate.value, '+')}, {low} to {high}")
        else:
            parts.append("by broken runs")
        if len(self.schedule.family.checkpoints) > 1:
            parts.append(f"at {count(self.judgement.checkpoint or 0, 'seed')}")
        if rates := self.judgement.other_rates:
            parts.append(f"when their best rates were {rates[0]:g} and {rates[1]:g}")
        return ", ".join([*parts, f"p = {formatting.p_value(evidence.p_deciding)}"])

    def _broken(self) -> str | None:
        evidence = self.judgement.evidence
        own, base = evidence.broken
        if not own + base or evidence.all_broken:
            return None
        what = "missed the target" if self.unit == "epochs" else "broke"
        runs = count(len(evidence.pairs), "run")
        return f"of {runs} each, {own} {what} in {self.arm} and {base} in {self.baseline}"

    def _missing(self) -> str | None:
        judged = self.judgement
        if cancelled := judged.missing["cancelled"]:
            return f"{count(cancelled, 'planned run')} cancelled, and a retry would complete it"
        if empty := judged.rates_without_results:
            return f"{empty[0].label} has no result at the rate {empty[0].learning_rate:g}"
        if failed := judged.missing["failed"]:
            return f"{count(failed, 'failed run')} left out"
        absent = judged.missing["absent"]
        stopped_early = self.schedule.auto and judged.checkpoint
        return f"{count(absent, 'planned run')} missing" if absent and not stopped_early else None

    def _seeds_needed(self) -> str | None:
        if (needed := self.needed) is None:
            return None
        if needed.low is None:
            seeds = f"over {MAX_SEEDS:,}"
        elif needed.high is None:
            seeds = f"at least {needed.low:,}"
        else:
            seeds = (
                f"{needed.low:,} to {needed.high:,}"
                if needed.low < needed.high
                else f"{needed.low}"
            )
        return f"detecting {self._amount(needed.gap)} takes {seeds} seeds"

    def _amount(self, value: float, sign: str = "") -> str:
        return formatting.amount(value, self.unit, sign)
