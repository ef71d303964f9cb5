import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom
from support.phrased import Phrased
from support.recorded import recorded
from support.simulation import assert_rate_within

import stopwise as sw
from stopwise.stats.clustered import ClusterLayout, clustered_mean

pytestmark = pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")


def table_of(score, models=("m",), items=60, templates=8):
    variants = ["original", *(f"t{at}" for at in range(templates))]
    rows = [(m, str(i), v, score(m, i, v)) for m in models for i in range(items) for v in variants]
    schema = {"model": str, "item": str, "variant": str, "score": float}
    return pl.DataFrame(rows, schema=schema, orient="row")


@given(st.integers(2, 6), st.integers(2, 6), st.integers(0, 99))
def test_the_variance_is_the_two_way_formula(items, templates, seed):
    scores = np.random.default_rng(seed).random((items, templates))
    errors = (scores - scores.mean()) / scores.size
    by_item = items / (items - 1) * (errors.sum(axis=1) ** 2).sum()
    by_template = templates / (templates - 1) * (errors.sum(axis=0) ** 2).sum()
    layout = ClusterLayout(*np.indices(scores.shape).reshape(2, -1))
    mean = clustered_mean(layout, np.arange(scores.size), scores.ravel())
    both = by_item + by_template - (errors**2).sum()
    assert mean.variance == pytest.approx(max(both, by_item, by_template))
    assert mean.freedom == pytest.approx(min(items, templates) - 1)


@pytest.mark.parametrize(("items", "templates", "level"), [(150, 5, 0), (20, 30, 0), (40, 6, 5)])
def test_samples_of_items_and_templates_cover_their_population(items, templates, level):
    world, rng = Phrased(1500, 200, level=level), np.random.default_rng(1)
    layout = ClusterLayout(*np.indices((items, templates)).reshape(2, -1))
    missed = 0
    for _ in range(400):
        chances = world.chances[np.ix_(rng.choice(1500, items), rng.choice(200, templates))].ravel()
        scores = (rng.random(chances.size) < chances).astype(float)
        low, high = clustered_mean(layout, np.arange(scores.size), scores).score_interval(0.95)
        missed += not low <= world.truth <= high
    assert_rate_within(missed, 400)


def crossed(by_template, items=200):
    layout = ClusterLayout(*np.indices((items, len(by_template))).reshape(2, -1))
    return clustered_mean(layout, np.arange(len(layout.item)), np.tile(by_template, items))


@pytest.mark.parametrize("templates", [3, 5, 20, 60])
@pytest.mark.parametrize(("usual", "rare"), [(0.85, 0), (1, 0), (0.1, 1), (0.6, 0.3)])
def test_rare_templates_are_allowed_for_at_every_share(templates, usual, rare):
    shares, seen = np.linspace(0.005, 0.5, 100)[:, None], np.arange(templates + 1)
    truth, chance = usual + shares * (rare - usual), binom.pmf(seen, templates, shares)
    means = [crossed(np.where(seen[:-1] < count, rare, usual)) for count in seen]
    steady = crossed(np.full(templates, 0.7))
    original = steady.in_fixed_wording()
    for target, ends in (
        (truth, [mean.score_interval(0.95) for mean in means]),
        (truth - 0.7, [(mean - steady).difference_interval(0.95) for mean in means]),
        (0.7 - truth, [(original - mean).difference_interval(0.95) for mean in means]),
    ):
        low, high = np.transpose(ends)
        assert (chance * ((target < low) | (target > high))).sum(axis=1).max() <= 0.06


def test_a_small_lead_holds_only_on_the_templates_that_were_tried():
    table = table_of(lambda m, i, v: i % 10 < {"a": 8, "b": 7}[m], "ab", items=300, templates=20)
    assert sw.sensitivity(table).rankings[0].standing == "unclear"
    fixed = sw.sensitivity(table, fixed_templates=True)
    assert fixed.rankings[0].standing == "holds"
    assert "these templates alone" in repr(fixed)


def test_bias_and_rankings_are_rarely_found_where_there_are_none():
    # Every model has the same mean, 1/2, though each favours other templates.
    tables = []
    for seed in range(150):
        model = Phrased(40, 6, seed=seed)
        model.original = model.rng.random(40)
        tables.append(model.recorded(f"m{seed % 3}", f"task{seed // 3}"))
    result = sw.sensitivity(pl.concat(tables), confidence=0.8)
    assert_rate_within(sum(not c.low <= 0.5 <= c.high for c in result.cells), 150, 0.2)
    assert_rate_within(sum(not c.bias.low <= 0 <= c.bias.high for c in result.cells), 150, 0.2)
    assert_rate_within(len({r.task for r in result.rankings if r.standing != "unclear"}), 50, 0.2)


@pytest.mark.parametrize("as_loss", [False, True])
def test_rankings_say_which_leads_survive(as_loss):
    right = {"tuned": (9, 3), "steady": (7, 7), "twin": (6, 7), "weak": (1, 0)}
    table = table_of(
        lambda m, i, v: i % 10 < right[m][v != "original"], right, items=200, templates=30
    )
    options = {"score_range": (0, 10), "lower_is_better": True} if as_loss else {}
    table = table.with_columns(score=10 - 10 * pl.col("score")) if as_loss else table
    result = sw.sensitivity(table, **options)
    standings = {(r.ahead, r.behind): r.standing for r in result.rankings}
    assert standings["tuned", "steady"] == "reversed"
    assert standings["steady", "twin"] == "unclear"
    assert standings["tuned", "weak"] == "holds"
    tuned = next(cell for cell in result.cells if cell.model == "tuned")
    assert (tuned.estimate, tuned.bias.estimate) == pytest.approx(
        (7, -6) if as_loss else (0.3, 0.6)
    )
    assert tuned.bias.low < tuned.bias.estimate < tuned.bias.high


def test_fragile_items_and_templates_are_named():
    def score(model, item, variant):
        return variant != "t3" and (item != 7 or variant < "t5")

    result = sw.sensitivity(table_of(score), top=2)
    assert (result.fragile_items[0].item, result.fragile_items[0].sensitivity) == ("7", 0.5)
    assert [t.variant for t in result.fragile_templates][:1] == ["t3"]
    assert len(result.fragile_items) == 2


def test_items_count_equally_however_often_they_were_asked():
    table = table_of(lambda m, i, v: i == 0, items=4)
    table = pl.concat([table.filter(item="0")] * 3 + [table.filter(pl.col("variant") < "t2")])
    assert sw.sensitivity(table).cells[0].estimate == 0.25


def test_unscored_rows_widen_the_interval():
    with pytest.warns(sw.StopwiseWarning, match="rows have no score"):
        (cell,) = sw.sensitivity(table_of(lambda m, i, v: 1 if i % 3 else None)).cells
    assert (cell.estimate, cell.high, cell.unscored) == (1, 1, 160)
    assert cell.low < 2 / 3


def test_one_template_says_nothing_of_others_unless_it_is_not_shared():
    table = table_of(lambda m, i, v: i % 2, templates=1)
    with pytest.warns(sw.StopwiseWarning, match="fewer than 20 templates"):
        (cell,) = sw.sensitivity(table).cells
    assert (cell.low, cell.high) == (0, 1)
    assert sw.sensitivity(table, shared_templates=False).cells[0].low > 0.35


def test_bad_results_are_explained(cli):
    table_of(lambda m, i, v: 1).drop("variant").write_csv("plain.csv")
    table_of(lambda m, i, v: 7).write_csv("rated.csv")
    assert "no scored row has a variant" in cli("sensitivity", "plain.csv").err
    assert "outside the range" in cli("sensitivity", "rated.csv").err
    assert (
        cli("sensitivity", "rated.csv", "--score-range", 1, 10, "--no-shared-templates").status == 0
    )


def test_the_published_findings_are_reproduced():
    result = sw.sensitivity(recorded("data", "phrasings", "scores.parquet"))
    assert np.mean([abs(c.bias.estimate) for c in result.cells]) == pytest.approx(0.065, abs=0.001)
    # The paper finds 38. One does not survive the allowance for a wording that was missed.
    assert sum(c.bias.low > 0 or c.bias.high < 0 for c in result.cells) == 37


def test_a_bias_of_zero_is_written_out():
    result = sw.sensitivity(table_of(lambda model, item, variant: float(item % 2)))
    assert "moves a score by 0 points on average" in repr(result)
