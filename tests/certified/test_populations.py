from functools import partial

import numpy as np
import pytest
from support.sequential import drive, ever_missed
from support.simulation import assert_rate_within, lookup, make_items

import stopwise as sw
from stopwise.data.pool import Pool
from stopwise.data.population import find_grouping, stand_for
from stopwise.stats.independent import lower_end

pytestmark = pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")

PASSAGES = sw.Items(sw.Item(str(n), fields={"passage": n // 8}) for n in range(160))
STARTS = [
    partial(sw.Certify, budget=20),
    partial(sw.Gate, threshold=0.5),
    partial(sw.Select, candidates=["a", "b"]),
    sw.Compare,
    sw.Estimate,
]


@pytest.mark.parametrize("recorded_sides", [1, 2])
def test_equal_models_on_shared_passages_are_rarely_told_apart(recorded_sides):
    def verdict(seed):
        new, old = np.repeat(np.random.default_rng(seed).random((2, 20)) < 0.5, 8, axis=1) * 1.0
        recorded = dict([("against", old), ("model", new)][:recorded_sides])
        run = sw.Compare(PASSAGES, recorded=recorded, cluster="passage", confidence=0.8, rng=seed)
        return drive(run, lookup(new, PASSAGES)).verdict

    assert_rate_within(sum(verdict(seed) != "undecided" for seed in range(150)), 150, 0.2)


@pytest.mark.parametrize("verb", [sw.certify, sw.estimate])
def test_a_population_uses_the_clusters_that_it_finds(verb):
    def run(**options):
        result = verb(lambda item: int(item.id) % 3 > 0, PASSAGES, budget=60, rng=0, **options)
        return result.over, result.low, result.high

    assert run(over="population") == run(cluster="passage")
    assert run(over="population") != run(over="population", cluster="none")
    assert run() == run(cluster="none")


@pytest.mark.parametrize(
    ("item", "clustered"),
    [
        (lambda n: sw.Item(str(n), text=f"{n % 20} {'long passage ' * 20} Question {n}?"), True),
        (lambda n: sw.Item(str(n), fields={"source": f"s{n // 5}"}), True),
        (lambda n: sw.Item(str(n), text=f"{'Read. ' * 50}{n % 20} {'words ' * 40}{n}?"), True),
        (lambda n: sw.Item(str(n), fields={"group_id": n % 20}), True),
        (lambda n: sw.Item(str(n), fields={"passage_idx": n % 20}), True),
        (lambda n: sw.Item(str(n), fields={"repo": f"r{n % 4}"}), True),
        (lambda n: sw.Item(str(n), text=f"{'the same instructions ' * 20} Question {n}?"), False),
        (lambda n: sw.Item(str(n), fields={"level": n // 25, "option_a": n % 30}), False),
    ],
)
def test_what_looks_clustered(item, clustered):
    assert bool(find_grouping(sw.Items(map(item, range(100))))) == clustered


def test_clusters_of_which_one_outweighs_the_rest_are_not_taken_unasked():
    items = [sw.Item(str(n), fields={"repo": max(n // 25, 9)}) for n in range(500)]
    with pytest.raises(sw.InputError, match=r"11 values of 'repo', of which one has 50%.*none"):
        sw.Gate(items, threshold=0.6, over="population")
    with pytest.raises(sw.InputError, match=r"count for 2 independent scores.*--over run"):
        sw.Gate(items, threshold=0.6, cluster="repo")


def test_a_forecast_counts_unequal_clusters_by_the_largest():
    items = [sw.Item(str(n), fields={"repo": max(n // 5, 9)}) for n in range(500)]
    with pytest.warns(sw.StopwiseWarning, match="On 10 independent items, a pass is out of reach"):
        sw.Gate(items, threshold=0.8, cluster="repo")


def test_a_cluster_column_must_exist_and_keep_within_weighted_tasks():
    with pytest.raises(sw.InputError, match=r"no value of 'story'.*'passage'"):
        sw.Gate(PASSAGES, threshold=0.5, cluster="story")
    items = [sw.Item(str(n), task=f"t{n % 2}", fields={"passage": n // 4}) for n in range(40)]
    with pytest.raises(sw.InputError, match="several tasks"):
        sw.Gate(items, threshold=0.5, cluster="passage", task_weights="equal")


def test_many_clusters_are_asked_one_item_each():
    items = [sw.Item(str(n), fields={"passage": n // 5}) for n in range(5000)]
    result = sw.certify(lambda item: 1, items, cluster="passage", budget=100, rng=0)
    assert len({int(seen.item) // 5 for seen in result.observed}) == 100
    assert result.over == "population"


def test_sampled_weights_are_not_taken_as_known():
    items, runs = make_items(60), 150

    def missed(seed):
        heavy = np.random.default_rng(seed).random(60) < 0.5
        run = sw.Certify(
            items, weights=1.0 + heavy, over="population", budget=45, confidence=0.8, rng=seed
        )
        return ever_missed(drive(run, lookup(~heavy, items)), 1 / 3)

    assert_rate_within(sum(map(missed, range(runs))), runs, 0.2)


def test_a_small_task_neither_ends_the_run_nor_keeps_it_from_deciding():
    items = [sw.Item(str(n), task="small" if n < 12 else f"t{n % 4}") for n in range(4000)]
    options = {"task_weights": "equal", "over": "population", "rng": 0}
    result = sw.certify(lambda item: int(item.id) % 5 > 0, items, budget=300, **options)
    assert result.stop_reason == "budget"
    assert result.high - result.low < 0.3
    assert sw.gate(lambda item: 1, items, threshold=0.8, **options)


def test_slightly_unequal_weights_cost_next_to_nothing():
    items, same = make_items(1000), np.arange(1000) % 5 > 0

    def calls(weights):
        run = sw.Compare(items, margin=0.02, recorded={"against": same}, weights=weights, rng=0)
        return drive(run, lookup(same, items)).calls

    assert calls([1.01] * 19 + [1] * 981) < 1.05 * calls(None) < 500


def test_a_width_within_reach_is_reached_with_a_warning():
    items = make_items(1300)
    score = lookup(np.arange(1300) % 25 > 0, items)
    result = sw.certify(score, items, over="population", width=0.05, rng=0)
    assert result.stop_reason == "width"
    assert "only if the scores vary little" in result.warnings[0]


def test_two_nearly_identical_recordings_usually_pass_a_margin():
    items = make_items(1319)

    def verdict(seed):
        change = np.random.default_rng(seed).choice([-1, 0, 1], 1319, p=[0.025, 0.95, 0.025])
        recorded = {"model": change >= 0, "against": change <= 0}
        return sw.Compare(items, margin=0.02, recorded=recorded).result()

    assert sum(bool(verdict(seed)) for seed in range(30)) >= 24


def test_two_recorded_sides_allow_for_sampled_weights_within_weighted_tasks():
    # The heavy items tie. The light ones are all won in one task and all lost in the other.
    strata = np.arange(1000) % 2

    def missed(seed):
        heavy = np.random.default_rng(seed).random(1000) < 0.05
        weights = 1.0 + 18 * heavy
        weights /= 2 * np.bincount(strata, weights)[strata]
        return lower_end(np.where(heavy, 0.5, strata), weights, 0.1, strata) > 0.5

    assert_rate_within(sum(map(missed, range(150))), 150, 0.1)


@pytest.mark.parametrize("start", STARTS)
def test_many_small_tasks_of_unequal_items_are_refused(start):
    def begin(tasks, weights, over="population"):
        start(make_items(200, tasks), weights=weights, task_weights="equal", over=over)

    unequal = np.random.default_rng(0).uniform(1, 10, 200)
    with pytest.raises(sw.InputError, match=r"how their weights vary.*--over run"):
        begin(50, unequal)
    begin(50, unequal, "run")
    begin(4, unequal)
    begin(200, None)


@pytest.mark.parametrize("start", STARTS)
def test_a_guess_at_clusters_is_refused_with_remedies_that_work(start):
    items = [sw.Item(str(n), fields={"source": f"s{n // 5}"}) for n in range(100)]
    with pytest.raises(sw.InputError, match=r"--cluster source .*--cluster none .*--over run"):
        start(items, over="population")
    start(items, over="population", cluster="source")
    start(items, over="population", cluster="none")
    start(items, over="run")


def test_nested_sources_give_the_largest_and_crossed_ones_are_refused():
    def column(title):
        fields = ({"context": n // 2, "title": title(n)} for n in range(120))
        items = [sw.Item(str(n), fields=own) for n, own in enumerate(fields)]
        return stand_for(Pool(items), "population", None)[1]

    assert column(lambda n: n // 6) == "title"
    with pytest.raises(sw.InputError, match="--cluster title"):
        column(lambda n: n % 20)


def test_a_source_that_some_items_lack_is_still_seen():
    items = [sw.Item(str(n), fields={"passage": n // 8} if n > 9 else {}) for n in range(160)]
    with pytest.raises(sw.InputError, match="fill in its gaps"):
        sw.Gate(items, threshold=0.5, over="population")


@pytest.mark.parametrize("cluster", [None, "none"])
def test_a_stored_run_resumes_with_the_clusters_that_it_began_with(cluster, tmp_path):
    def run(budget, **options):
        options |= {"threshold": 0.66, "over": "population", "budget": budget, "rng": 0}
        return sw.gate(lambda item: int(item.id) % 3 > 0, PASSAGES, **options)

    run(8, cluster=cluster, run=tmp_path)
    resumed = run(16, run=tmp_path)
    assert resumed.observed == run(16, cluster=cluster).observed
    assert ("goes on as it began" in " ".join(resumed.warnings)) == (cluster == "none")


def test_an_estimate_allows_for_a_sample_that_is_short_of_heavy_items():
    # One item in 50 weighs 20 and is right. A sample of 200 holds one or none 9% of the time.
    heavy, items = np.arange(200) == 0, make_items(200)
    run = sw.Estimate(items, weights=1.0 + 19 * heavy, over="population", budget=200, rng=0)
    assert drive(run, lookup(heavy, items)).high > 0.4 / 1.38


def test_the_observed_rows_count_a_cluster_once():
    def row(copies):
        items = [sw.Item(str(n), task="t", fields={"p": n // copies}) for n in range(20 * copies)]
        new = np.repeat(np.arange(20) % 2, copies) * 1.0
        result = sw.Compare(
            items, recorded={"model": new, "against": 1 - new}, cluster="p"
        ).result()
        return result.tasks[0].low, result.tasks[0].high

    assert row(10) == pytest.approx(row(1))


def two_tasks(question, task="code"):
    """A task of plain questions, and one in which all but a few open with an instruction."""
    plain = [sw.Item(f"p{n}", task="sums", text=f"{n} + 1?") for n in range(100)]
    texts = (("" if n < 3 else "Follow these steps. " * 15) + question(n) for n in range(100))
    return sw.Items(plain + [sw.Item(str(n), task=task, text=t) for n, t in enumerate(texts)])


def test_one_tasks_instruction_is_no_sign_of_clusters():
    assert find_grouping(two_tasks("What is f({})?".format)) is None


def test_passages_are_found_behind_a_tasks_instruction():
    grouping = find_grouping(two_tasks(lambda n: f"{n % 20} {'long passage ' * 20} Question {n}?"))
    assert len(set(grouping.values)) == 100 + 20


def test_a_shared_opening_is_quoted():
    items = two_tasks("What is f({})?".format, task="sums")
    said = r"97 share 'Follow these steps\..*If that is only an instruction, add --cluster none"
    with pytest.raises(sw.InputError, match=said):
        sw.Certify(items, budget=20, over="population")
