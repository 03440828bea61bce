"""The policy `transient` on EMR: what is asked for and checked. Where containers land cannot be rehearsed."""

import pytest
from reference import check

import flumec

ENABLED, MASTERS = "yarn.node-labels.enabled", "yarn.node-labels.am.default-node-label-expression"
QUEUES = "yarn.scheduler.capacity.root.queues"


def share(queue, label="ON_DEMAND"):
    return f"yarn.scheduler.capacity.{queue}.accessible-node-labels.{label}.capacity"


def configurations(yarn=None, scheduler=None):
    both = {"yarn-site": yarn, "capacity-scheduler": scheduler}
    return [{"Classification": name, "Properties": properties} for name, properties in both.items() if properties]


@pytest.fixture
def counting(p):
    p.create("abca").count().collect()
    return p


def test_a_new_cluster_gets_labels_beside_the_users_settings(counting, emr):
    emr.configure(emr_configurations=configurations({"mine": "1"}, {QUEUES: "default, batch"}))
    options = {**emr.options, "policy": "transient", "queue": "batch"}
    planned = counting.plan(**options).to_dict()["emr"]["run_job_flow"]
    check(counting, **options)
    (sent,) = emr.requests["RunJobFlow"]
    assert sent["Configurations"] == planned["Configurations"]
    assert sent["Configurations"] == configurations(
        {"mine": "1", "yarn.log-aggregation-enable": "true", ENABLED: "true", MASTERS: "ON_DEMAND"},
        {QUEUES: "default, batch", share("root"): "100", share("root.batch"): "100"},
    )


def test_the_users_own_shares_are_left_alone(counting, emr):
    theirs = {QUEUES: "a,b", share("root.a", "CORE"): "100"}
    emr.configure(emr_configurations=configurations(scheduler=theirs))
    request = counting.plan(**emr.options, policy="transient:CORE").to_dict()["emr"]["run_job_flow"]
    assert request["Configurations"][0]["Properties"] == theirs


@pytest.mark.parametrize(
    ("yarn", "options", "message"),
    [
        ({ENABLED: "false"}, {}, "has node labels off. In mrjob.conf"),
        ({MASTERS: "CORE"}, {}, "transient:CORE uses"),
        ({}, {"release_label": "emr-6.15.0", "python_bin": "python3"}, "emr-7.0.0 or later"),
        ({}, {"policy": "transient:mine"}, "own labels are CORE and ON_DEMAND"),
        ({}, {"queue": "batch"}, "not directly under root"),
    ],
)
def test_no_cluster_is_started_that_would_lack_the_label(counting, emr, yarn, options, message):
    emr.configure(emr_configurations=configurations(yarn))
    with pytest.raises(flumec.UsageError, match=message):
        counting.run(**{**emr.options, "policy": "transient", **options})
    assert not emr.clusters


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        ({}, "has node labels off. EMR makes labels only at launch"),
        ({"Configurations": configurations({ENABLED: "true", MASTERS: "CORE"})}, "transient:CORE"),
        ({"ReleaseLabel": "emr-5.36.0"}, "transient:CORE"),
    ],
)
def test_an_existing_cluster_without_the_label_gets_no_step(counting, emr, cluster, message):
    existing = emr.existing_cluster(**cluster)
    with pytest.raises(flumec.UsageError, match=message):
        counting.run(**emr.options, policy="transient", cluster_id=existing.id)
    assert not existing.steps
    assert not emr.sizes("")


def test_an_existing_cluster_with_the_label_is_used(counting, emr):
    existing = emr.existing_cluster(Configurations=configurations({ENABLED: "true", MASTERS: "ON_DEMAND"}))
    check(counting, **emr.options, policy="transient", cluster_id=existing.id)
    assert existing.steps[0].state == "COMPLETED"
