from observer.cli.collector import RunCollector
from observer.cli.watch_summary import print_summary
from observer.evaluator import Gate
from observer.integrations.launch import Launch
from observer.sandboxes.selector import Selector
from tests.support.jobs import Job


def test_it_counts_the_commands_own_trials_even_those_that_never_had_a_container(tmp_path, capsys):
    job = Job(tmp_path)
    job.run("earlier__1")
    job.store.trials.add_unobserved("earlier__2", {"harness_error": "BuildError"})
    runs = RunCollector(job.store)
    runs.gates, runs.has_left_setup = {job.run("own__1").name: Gate.PASS}, True
    job.store.trials.add_unobserved("own__2", {"harness_error": "BuildError"})
    print_summary(Launch(None, ["true"], job.runs, None, tmp_path), runs, Selector(), 0)
    said = capsys.readouterr().err
    assert "observer-runs: 2 trials" in said and "To rerun: 1 trial" in said
    assert "own__2" in said and "earlier" not in said.replace(str(tmp_path), "")
