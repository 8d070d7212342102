"""Verdicts of whole experiments: looks, broken runs, learning rates and the question."""

from typing import get_args

import pytest
from scipy import stats
from sqlalchemy import update

from initlab_shared.schemas.results import SCORES, Finding
from initlab_shared.specs.questions import Score
from initlab_shared.store.db import tables
from tests.support.api import epoch_result
from tests.support.studies import (
    FINAL,
    GRID,
    accepted,
    arms,
    contrast,
    fault,
    name,
    post,
    study,
    submit,
    tabled,
    train,
)

DIVERGES = [0.1, None]


def level(spec, accuracy):
    return [0.1, 0.5, accuracy + 0.003 * (spec["seed"] * (3 if name(spec) == "nspl" else 1) % 5)]


def cells(api, path, **query):
    table = api.get(f"{path}/comparison", **query)["table"]
    titles = [column["title"] for column in table["columns"]]
    return dict(zip(titles, table["rows"][-1], strict=True)), table["caption"]


def test_every_score_can_be_asked_for():
    assert set(get_args(Score)) == set(SCORES)


def test_the_averaged_score_decides_with_the_plain_one_beside_it(api, hand):
    def curve(spec):
        plain = FINAL["zeros" if name(spec) == "nspl" else "he_normal"][spec["seed"]]
        return [0.1, 0.5, {"accuracy": plain, "averaged_test_accuracy": tabled(spec)[2]}]

    path = study(api, hand, curve, seeds=6)
    row, _ = cells(api, path)
    assert (row["Mean (%)"], row["Plain (%)"], row["Verdict"]) == ("73.50", "61.83", "better")
    assert contrast(api, path, metric="test_accuracy")["verdict"] == "worse"
    asked = study(api, hand, curve, seeds=6, question={"metric": "test_accuracy"})
    assert contrast(api, asked)["verdict"] == "worse"


def test_results_without_averaged_scores_serve_only_the_plain_question(api, hand):
    old = submit(api, question={"metric": "test_accuracy"})
    train(hand, tabled)
    cleared = {score: None for score in SCORES if score.startswith("averaged")}
    hand.do(lambda db: db.execute(update(tables.epochs).values(cleared)))
    path = f"/v1/experiments/{old['id']}"
    assert fault(api.http.get(f"{path}/comparison?metric=averaged_test_accuracy")) == "metric"
    assert "averaged_test_loss" not in arms(api, f"{path}/curves")["nspl"]["scores"]
    assert api.get("/v1/comparisons")["metric"] == "test_accuracy"
    assert submit(api, question={"metric": "test_loss"})["reused_job_ids"] == old["job_ids"]
    new = submit(api)
    assert new["reused_job_ids"] == []
    train(hand, tabled)
    assert api.get("/v1/comparisons")["metric"] == "averaged_test_accuracy"
    assert submit(api)["reused_job_ids"] == new["job_ids"]


def test_a_query_changes_the_stored_question_field_by_field(api, hand):
    question = {"last": 2, "margin": 0.1, "baseline": "nspl"}
    path = study(api, hand, question=question)

    def asked(**query):
        found = api.get(f"{path}/comparison", **query)
        return found["description"], found["groups"][0]["arms"][0]["vs_baseline"]["margin"]

    assert asked() == ("mean averaged test accuracy of the 2 epochs up to the last epoch", 0.1)
    assert asked(area=True) == (
        "mean height of the averaged test accuracy curve up to the last epoch",
        0.1,
    )
    assert asked(metric="test_loss", last=1) == ("test loss at the last epoch", None)
    for question, field in [
        ({"epoch": 3}, "epoch"),
        ({"margin": 0.5}, "margin"),
        ({"best_rate": True}, "best_rate"),
        ({"metrc": "x"}, "metrc"),
    ]:
        assert fault(post(api, **GRID | {"question": question})) == f"question.{field}"


def test_neither_looking_nor_stopping_early_buys_a_verdict(api, hand):
    created = submit(api, seeds=5)
    path, here = f"/v1/experiments/{created['id']}", f"/{created['id']}"
    train(hand, tabled, jobs=8)
    early = contrast(api, path)
    assert (early["verdict"], early["ci"], early["p_adjusted"]) == ("pending", None, 1)
    assert early["p_value"] < 0.04

    post(api, f"{here}/cancel")
    stopped = contrast(api, path)
    assert (stopped["verdict"], stopped["ci"]) == ("inconclusive", None)
    assert "2 planned runs cancelled" in stopped["sentence"]
    assert api.get("/v1/comparisons", experiment=created["id"]) == api.get(f"{path}/comparison")
    part = arms(api, "/v1/comparisons", experiment=created["id"], seed="0..3")
    assert part["nspl"]["vs_baseline"]["verdict"] == "inconclusive"

    post(api, f"{here}/retry")
    train(hand, tabled)
    assert (
        contrast(api, path).items() >= {"verdict": "better", "level": pytest.approx(0.04)}.items()
    )
    post(api, f"{here}/extend", seeds=1)
    assert contrast(api, path)["verdict"] == "pending"
    train(hand, tabled)
    again = contrast(api, path)
    assert (again["checkpoint"], again["level"]) == (6, pytest.approx(0.005))
    assert again["p_adjusted"] == pytest.approx(10 * again["p_value"])


def test_an_extension_takes_no_verdict_back(api, hand):
    path = study(api, hand)
    api.http.post(f"{path}/extend", json={"seeds": 1, "initializers": []})
    train(hand, lambda spec: [0.1, 0.5, 0.7])
    found = contrast(api, path)
    assert (found["verdict"], found["checkpoint"], len(found["differences"])) == ("better", 3, 3)


def test_a_family_spans_the_groups_and_later_arms_are_a_new_one(api, hand):
    created = submit(api, recipe={"epochs": 2, "learning_rate": [0.1, 0.2]}, seeds=4)
    post(api, f"/{created['id']}/extend", initializers=["laplace"])
    train(hand, tabled)
    post(api, f"/{created['id']}/extend", initializers=["zeros"])
    found = api.get(f"/v1/experiments/{created['id']}/comparison")
    for group in found["groups"]:
        levels = [arm["vs_baseline"]["level"] for arm in group["arms"][1:]]
        assert levels == pytest.approx([0.04 / 4, 0.04 / 4, 0.04 / 2])
    assert found["notes"][0].endswith("a false verdict: zeros.")
    narrowed = api.get("/v1/comparisons", experiment=created["id"], **{"recipe.learning_rate": 0.1})
    assert narrowed["groups"][0]["arms"] == found["groups"][0]["arms"]


@pytest.mark.parametrize("query", [{}, {"margin": 0.01}, {"metric": "test_loss"}, {"reach": 0.8}])
@pytest.mark.parametrize("stack", ["sqlite"], indirect=True)
def test_arms_that_stay_at_chance_neither_train(api, hand, query):
    def curve(spec):
        return [0.1, 0.1, {"accuracy": 0.1, "test_loss": 2.3 + 0.01 * (name(spec) == "nspl")}]

    found = contrast(api, study(api, hand, curve, seeds=6), **query)
    assert (found["verdict"], found["ci"], found["seeds_needed"]) == ("neither_trains", None, None)


def test_an_arm_that_always_diverges_is_worse(api, hand):
    path = study(
        api,
        hand,
        lambda s: DIVERGES if name(s) == "nspl" else tabled(s),
        seeds=6,
        initializers=["he_normal", "zeros", "nspl"],
    )
    found = contrast(api, path)
    assert (found["verdict"], found["test"], found["ci"]) == ("worse", "fisher", None)
    assert found["points"] == pytest.approx(-60.83, abs=0.01)
    assert found["sentence"].endswith("of 6 runs each, 6 broke in nspl and 0 in he_normal.")
    assert contrast(api, path, metric="test_loss")["verdict"] == "worse"


@pytest.mark.parametrize(
    ("seeds", "accuracy", "verdict"), [(6, 0.4, "worse"), (12, 0.72, "better")]
)
@pytest.mark.parametrize("broken", [DIVERGES, [0.1, 0.5, 0.1]])
@pytest.mark.parametrize("stack", ["sqlite"], indirect=True)
def test_one_broken_run_hides_no_steady_difference(api, hand, broken, seeds, accuracy, verdict):
    def curve(spec):
        if name(spec) == "he_normal":
            return level(spec, 0.7)
        return level(spec, accuracy) if spec["seed"] else broken

    path = study(api, hand, curve, seeds=seeds)
    found = contrast(api, path)
    assert (found["verdict"], found["difference"] > 0) == (verdict, verdict == "better")
    assert f"{verdict} than he_normal when both train" in found["sentence"]
    assert f"of {seeds} runs each, 1 broke in nspl and 0" in found["sentence"]
    row, caption = cells(api, path)
    assert (row["Broken"], row["Training loss"]) == (
        "1",
        "(0.500)" if broken == DIVERGES else "0.500",
    )
    assert "survivors" in caption


def test_a_failed_run_drops_its_seed_and_the_whole_pairs_decide(api, hand):
    path = study(
        api, hand, lambda s: None if (name(s), s["seed"]) == ("nspl", 0) else tabled(s), seeds=6
    )
    found, expected = (
        contrast(api, path),
        stats.ttest_rel(FINAL["nspl"][1:], FINAL["he_normal"][1:]),
    )
    assert (found["verdict"], found["p_value"]) == ("better", pytest.approx(expected.pvalue))
    assert found["sentence"].endswith("1 failed run left out.")
    assert cells(api, path)[0]["Difference (points)"] == "+2.60"
    figure = api.http.get(f"{path}/figures/difference.json").text
    assert '"note":"+2.60, better"' in figure
    assert '"value":2.6,' in figure


def test_a_margin_gives_one_p_everywhere(api, hand):
    path = study(api, hand, initializers=["he_normal", "laplace"], seeds=6)
    found = arms(api, f"{path}/comparison", margin=0.005)["laplace"]["vs_baseline"]
    row, caption = cells(api, path, margin=0.005)
    assert (row["Verdict"], row["p"]) == ("equivalent", f"{found['p_equivalence']:.2g}")
    assert found["sentence"].endswith(f"p = {row['p']}).")
    assert "Margin: 0.5 points." in caption
    assert "Margin: 0.5 points." in api.http.get(f"{path}/tables/comparison.md?margin=0.005").text


def test_few_seeds_give_no_advice_on_seeds(api, hand):
    path = study(api, hand, initializers=["he_normal", "laplace"], seeds=2)
    found = arms(api, f"{path}/comparison")["laplace"]["vs_baseline"]
    assert (found["verdict"], found["seeds_needed"]) == ("inconclusive", None)


RATES = {"epochs": 1, "validation_size": 50, "learning_rate": [0.01, 0.1, 1]}


def by_rate(spec):
    accuracy = {0.01: 0.5, 0.1: 0.7, 1: 0.4}[spec["recipe"]["learning_rate"]] + level(spec, 0)[2]
    return [0.1, {"accuracy": accuracy, "validation_accuracy": accuracy}]


def test_no_verdict_on_best_rates_while_a_rate_lacks_results(api, hand):
    def curve(spec):
        return (
            None
            if (name(spec), spec["recipe"]["learning_rate"]) == ("he_normal", 0.1)
            else by_rate(spec)
        )

    found = contrast(api, study(api, hand, curve, recipe=RATES, seeds=6), best_rate=True)
    assert (found["verdict"], found["ci"]) == ("inconclusive", None)
    assert "he_normal has no result at the rate 0.1" in found["sentence"]


def test_a_rate_that_was_passed_over_for_a_divergence_is_named(api, hand):
    def curve(spec):
        unlucky = (name(spec), spec["recipe"]["learning_rate"], spec["seed"]) == ("nspl", 0.1, 0)
        return DIVERGES if unlucky else by_rate(spec)

    path = study(api, hand, curve, recipe=RATES, question={"best_rate": True})
    (group,) = api.get(f"{path}/comparison")["groups"]
    assert [arm["learning_rate"] for arm in group["arms"]] == [0.1, 0.01]
    assert "For nspl, rate 0.1 does better when it trains" in group["notes"][0]
    assert cells(api, path)[0]["Rate"] == "0.01"


def test_a_diverged_run_does_not_stand_in_for_runs_under_way(api, hand):
    path = f"/v1/experiments/{submit(api, initializers=['nspl'], recipe={'epochs': 8})['id']}"
    train(hand, lambda spec: DIVERGES, jobs=1)
    for claim in (hand.claim(), hand.claim()):
        for epoch in range(3):
            hand.record(claim, epoch_result(epoch))
    assert arms(api, f"{path}/curves")["nspl"]["epochs"] == [0, 1, 2]
    layers = arms(api, f"{path}/layers")["nspl"]
    assert (layers["n"], layers["diverged"]) == ([3, 2, 2], [0, 1, 1])
    caption = api.get(f"{path}/figures/heatmap.json", statistic="std")["usermeta"]["caption"]
    assert "diverged are left out of nspl" in caption


def test_an_arms_findings_are_counted_over_its_runs(api, hand):
    dead = Finding(
        kind="units_dead", layer="fc2", epoch=0, statistic="dead_share", value=1, message=""
    )
    late = dead.model_copy(update={"kind": "signal_vanishes", "epoch": 2})

    def curve(spec):
        found = [dead, *[late] * (spec["seed"] == 1)] if name(spec) == "nspl" else []
        return [0.1, 0.5, {"findings": found}]

    path = study(api, hand, curve)
    found = arms(api, f"{path}/comparison")
    assert found["he_normal"]["findings"] == []
    assert [each["sentence"] for each in found["nspl"]["findings"]] == [
        "3 of 3 runs: the units of fc2 are dead from epoch 0.",
        "1 of 3 runs: the signal vanishes before fc2 from epoch 2.",
    ]
    assert len(arms(api, f"{path}/comparison", epoch=1)["nspl"]["findings"]) == 1


def test_a_filter_ignores_cancelled_jobs_and_pairs_only_shared_seeds(api, hand):
    study(api, hand, seeds=5)
    spec = api.get("/v1/jobs/1")["spec"]
    api.submit(**spec | {"seed": 5})
    train(hand, tabled)
    accepted(api.http.post(f"/v1/jobs/{api.submit(**spec | {'seed': 77})['id']}/cancel"), 200)
    found = arms(api, "/v1/comparisons")["nspl"]["vs_baseline"]
    assert (found["verdict"], found["pairs"]) == ("better", 5)


def test_an_arm_added_on_alexnet_redraws_what_its_baseline_does(api, hand):
    created = submit(
        api, networks=["alexnet"], initializers=[{"name": "he_normal", "layers": "all"}], seeds=1
    )
    extended = accepted(post(api, f"/{created['id']}/extend", initializers=["nspl"]))
    assert extended["labels"] == ["he_normal(layers=all)", "nspl(layers=all)"]


def test_a_downloaded_table_has_its_groups_notes(api, hand):
    def curve(spec):
        return [{"accuracy": a, "std": 0.1 * (name(spec) == "he_normal")} for a in tabled(spec)]

    path = study(api, hand, curve)
    assert "nspl 0×" in api.http.get(f"{path}/tables/comparison.md").text
    assert "he_normal ∞×" in api.http.get(f"{path}/tables/comparison.md?baseline=nspl").text
