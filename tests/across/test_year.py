from tests.across import year
from tests.across.traffic import Traffic
from tests.across.watching import without_networks


def test_a_year_of_living_traffic_has_at_most_one_false_critical_incident():
    """With rules in place of the networks, which take minutes to train. `python -m benchmarks year` has them."""
    traffic = Traffic()
    with without_networks():
        model = year.train_on(traffic)
    assert model.stream.keys.quiet_after and model.stream.volume and len(model.columns) == 200
    watched = year.watch(model, traffic)
    assert watched.summary.statuses.total() > 1_000_000
    assert len([event.cause for event in watched.fired if event.severity == "critical"]) <= 1
    assert [event.cause for event in watched.fired if "celsius" in event.columns] == []
