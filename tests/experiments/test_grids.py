from repro.datasets import tabular
from repro.experiments.engine.jobs import Outcome
from repro.experiments.profiles import PROFILES
from repro.experiments.report.grids import describe, searches


def test_a_choice_at_an_end_is_counted_against_its_own_search():
    iris, wine = tabular.uci("iris"), tabular.uci("wine")

    def outcome(dataset, scores):
        trials = [({"alpha": alpha, "width": 1.0}, score) for alpha, score in scores.items()]
        return Outcome(dataset, 0, "KRR", [{"trials": trials}, {}])

    found = [
        outcome(iris, {0.1: 70, 1: 60, 10: 50}),
        outcome(iris, {0.01: 65, 0.1: 70, 1: 60}),
        outcome(wine, {0.1: 50, 1: 60, 10: 70}),
    ]
    (line,) = describe(searches({"table2": found}, PROFILES["quick"]))
    assert line == {
        "table": "2",
        "method": "KRR",
        "setting": "alpha",
        "searches": 3,
        "values": "0.01, 0.1, 1, 10",
        "at_lowest": "iris 1",
        "at_highest": "wine 1",
    }


def test_the_votes_of_the_2008_experiment_are_an_axis_too():
    chosen = {"chosen": {"width": 0.5, "n_neighbors": 21}, "added": []}
    found = [Outcome(tabular.uci("iris"), 0, "Kernel-NN", [chosen])]
    lines = describe(searches({"kcr": found}, PROFILES["quick"]))
    assert [(line["setting"], line["at_lowest"], line["at_highest"]) for line in lines] == [
        ("width", "iris 1", ""),
        ("n_neighbors", "", "iris 1"),
    ]
