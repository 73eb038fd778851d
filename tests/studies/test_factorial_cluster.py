import itertools
import os
import signal

import pandas as pd
from distributed import LocalCluster

import speakerlab
from speakerlab.studies import factorial
from speakerlab.studies.checkpoints import CheckpointCache

GRID = factorial.Grid(("spherical", "diag"), ("none", "ica"), ("gpd",), (), step_count=5)


def test_a_killed_worker_does_not_change_the_factorial_table(four, tmp_path):
    expected, marker = factorial.run_factorial(four, GRID), tmp_path / "killed"

    def kill_worker_on_third_fit():
        fit, call_counter = speakerlab.MixtureClassifier.fit, itertools.count(1)

        def fit_or_kill(*arguments):
            if next(call_counter) == 3:
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return fit(*arguments)

        speakerlab.MixtureClassifier.fit = fit_or_kill

    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(**options) as cluster, cluster.get_client() as client:
        client.run(kill_worker_on_third_fit)  # the process that replaces the worker is not patched
        with speakerlab.workers(scheduler=cluster.scheduler_address):
            table = factorial.run_factorial(four, GRID, run_jobs=CheckpointCache(tmp_path / "checkpoints").run_jobs)
    assert marker.exists()
    assert expected.errors.sum() > 0
    pd.testing.assert_frame_equal(table, expected)
