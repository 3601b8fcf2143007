"""A job's records and the job index: claims, leases, cancels, idempotency keys and listings."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version

import numpy as np
import pytest

from latentry.api.errors import BrokenBundle, Conflict, InvalidOption, NotFound
from latentry.models.manifest import Manifest, RuleSummary
from latentry.models.recipe import Recipe
from latentry.models.store import Store
from latentry.models.store.job import MAX_FAILED_ATTEMPTS, JobProgress, JobResult, JobSpec
from latentry.models.store.job_index import JobRequest
from latentry.training.job import JobCheckpoint

HOUR = 3600


@pytest.fixture
def job_index(tmp_path):
    """The jobs of an empty store."""
    return Store(tmp_path / "store").jobs


def submit(job_index, model="customers", key=None, **settings):
    """Submit a job on a data set that need not exist."""
    return job_index.submit(JobRequest.parse({"model": model, "dataset": "abc", **settings}), key)


def at_once(*calls):
    """Run the calls in parallel threads, and return their results."""
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


def test_a_job_goes_from_queued_through_running_to_succeeded(job_index):
    job = submit(job_index)
    assert (job.status().status, job.status().progress, job_index.due()) == ("queued", 0, [job.id])

    job.heartbeat(job.claim("worker", HOUR), JobProgress(progress=0.4, stage="fit", loss=1.5), HOUR)
    status = job_index.job(job.id).status()
    assert (status.status, status.progress, status.stage, status.loss) == ("running", 0.4, "fit", 1.5)
    assert job_index.due() == []

    job.finish(JobResult(status="succeeded", version=3, promoted=False, reason="It is worse."))
    status = job.status()
    assert (status.status, status.progress, status.version, status.promoted) == ("succeeded", 1, 3, False)
    assert status.created <= status.started <= status.finished
    assert job.claim("worker", HOUR) is None


def test_a_job_that_succeeded_lists_its_versions_rules(job_index):
    rule = RuleSummary(text="end is after start", share=0.995, columns=("end", "start"))
    job = submit(job_index)
    job.finish(
        JobResult.success(Manifest.model_construct(version=1, rules=(rule,)), True, "It is the first.")
    )
    assert job_index.job(job.id).status().model_dump()["rules"] == [{"text": rule.text, "share": 0.995}]


def test_only_the_settings_that_were_given_are_recorded(job_index):
    job = submit(job_index, seed=0, **{"from": "teacher"})

    recipe = Recipe.parse(job_index.job(job.id).spec.settings)

    assert (recipe.model_fields_set, recipe.source) == ({"seed", "source"}, "teacher")


def test_one_of_many_workers_wins_a_job(job_index):
    job = submit(job_index)

    claims = at_once(*[lambda: job_index.job(job.id).claim("worker", HOUR)] * 8)

    assert [claim.number for claim in claims if claim] == [1]


def test_a_lapsed_attempt_is_taken_over_and_should_not_continue(job_index):
    job = submit(job_index)
    lapsed = job.claim("first", lease=0)
    assert job_index.due() == [job.id]

    second = job.claim("second", HOUR)
    job.heartbeat(lapsed, JobProgress(progress=0.9), HOUR)

    assert (job.status().attempts, job.status().progress) == (2, 0)
    assert not job.should_continue(lapsed.number)
    assert job.should_continue(second.number)


def test_a_job_whose_attempts_keep_dying_fails_with_the_last_cause(job_index):
    job = submit(job_index)
    for _ in range(MAX_FAILED_ATTEMPTS):
        job.heartbeat(job.claim("worker", HOUR), JobProgress(), lease=0, fault="The disk is full.")

    assert job.claim("worker", HOUR) is None
    assert job.status().status == "failed"
    assert job.status().error == "The job was given up after 5 attempts. The disk is full."


def test_releasing_a_job_does_not_count_against_it(job_index):
    job = submit(job_index)
    for _ in range(2 * MAX_FAILED_ATTEMPTS):
        job.release(job.claim("worker", HOUR))

    assert job.claim("worker", HOUR).number == 2 * MAX_FAILED_ATTEMPTS + 1


def test_a_cancelled_job_is_neither_claimed_nor_published(job_index):
    queued, running = submit(job_index, "a"), submit(job_index, "b")
    attempt = running.claim("worker", HOUR)

    assert [job.cancel().status for job in (queued, running, running)] == ["cancelled"] * 3
    assert queued.claim("worker", HOUR) is None
    assert not running.should_continue(attempt.number) and not running.commit()
    assert job_index.due() == []


def test_of_a_cancel_and_a_publication_exactly_one_goes_ahead(job_index):
    def cancelled(job):
        try:
            return job.cancel().status == "cancelled"
        except Conflict:
            return False

    for _ in range(30):
        job = submit(job_index)
        job.claim("worker", HOUR)
        outcomes = at_once(lambda job=job: cancelled(job), job.commit)
        assert sorted(outcomes) == [False, True]


def test_a_job_whose_dead_attempt_had_format_1s_permit_to_publish_can_be_cancelled(job_index, tmp_path):
    job = submit(job_index)
    job.claim("dead", lease=0)
    (tmp_path / "store/jobs" / job.id / "verdict").write_text("publish 1")
    job.claim("second", HOUR)

    assert job.cancel().status == "cancelled" and not job.commit()


def test_a_checkpoint_passes_to_the_next_attempt_alone_and_ends_with_the_job(job_index, tmp_path):
    job, objects = submit(job_index), Store(tmp_path / "store").objects

    def next_attempt():
        return JobCheckpoint(objects, job, job.claim("worker", lease=0).number)

    first = next_attempt()
    assert first.load() is None
    first.save(b"early")
    second = next_attempt()
    assert second.load() == b"early"
    second.save(b"late")
    first.save(b"stale")
    assert (next_attempt().load(), objects.children(job.checkpoints)) == (
        b"late",
        [f"2-{version('latentry')}"],
    )

    job.cancel()
    assert objects.children(job.checkpoints) == []


@pytest.mark.parametrize(("ending", "fix"), [("succeeded", "not being served"), ("failed", "already")])
def test_a_job_that_has_ended_cannot_be_cancelled(job_index, ending, fix):
    job = submit(job_index)
    job.finish(JobResult(status=ending))

    with pytest.raises(Conflict, match=fix):
        job.cancel()
    assert job.status().status == ending


def test_one_idempotency_key_makes_one_job(job_index):
    jobs = at_once(*[lambda: submit(job_index, key="nightly/2027-01-01")] * 8)

    assert (
        [status.id for status in job_index.page().jobs] == job_index.due() == list({job.id for job in jobs})
    )
    with pytest.raises(Conflict, match="use a new key"):
        submit(job_index, key="nightly/2027-01-01", seed=1)


def test_a_key_gives_a_new_job_once_its_old_one_is_erased(job_index, tmp_path):
    old = submit(job_index, key="nightly")
    old.cancel()
    job_index.erase(old.id)
    assert not (tmp_path / "store/idempotency").exists()

    assert submit(job_index, key="nightly", seed=1).id != old.id


def test_a_key_of_format_1_still_gives_its_job(job_index):
    old = job_index.job(hashlib.sha256(b"nightly").hexdigest()[:20])
    old.create(JobSpec(model="customers", dataset="abc", settings={}))

    assert submit(job_index, key="nightly").id == old.id


def test_of_many_first_trainings_of_one_name_one_is_accepted(job_index):
    def accepted(name):
        try:
            return submit(job_index, name, new=True).id
        except Conflict as error:
            assert "There is a model of that name" in str(error)

    for name in map("model-{}".format, range(5)):
        (id,) = filter(None, at_once(*[partial(accepted, name)] * 6))
        assert [job.id for job in job_index.unfinished_for(name)] == [id]

    job_index.job(id).cancel()
    assert accepted(name) and len(job_index.page().jobs) == 6


def test_a_first_training_may_be_repeated_with_its_key(job_index):
    assert len({job.id for job in at_once(*[lambda: submit(job_index, key="once", new=True)] * 6)}) == 1


def test_a_names_jobs_take_turns_and_other_names_do_not_wait(job_index):
    first, second, other = submit(job_index), submit(job_index), submit(job_index, "digits")
    assert job_index.due() == [first.id, other.id]

    first.claim("worker", HOUR)
    assert job_index.due() == [other.id]

    first.finish(JobResult(status="failed"))
    assert job_index.due() == [second.id, other.id]
    assert [status.id for status in job_index.page().jobs] == [other.id, second.id, first.id]


def test_a_poll_reads_nothing_of_finished_jobs(job_index, monkeypatch):
    for _ in range(5):
        submit(job_index).cancel()
    job_index.due()
    looked_at = []
    monkeypatch.setattr(job_index, "job", looked_at.append)

    assert (job_index.due(), looked_at) == ([], [])


def test_a_poll_does_not_create_the_store(job_index, tmp_path):
    assert (job_index.due(), job_index.page().jobs, list(tmp_path.iterdir())) == ([], [], [])


def test_a_damaged_or_half_submitted_job_holds_up_no_other(job_index, tmp_path):
    damaged, half, whole = submit(job_index), submit(job_index), submit(job_index)
    (tmp_path / "store/jobs" / damaged.id / "spec").write_text("{")
    (tmp_path / "store/jobs" / half.id / "spec").unlink()

    assert job_index.due() == [status.id for status in job_index.page().jobs] == [whole.id]
    with pytest.raises(BrokenBundle, match=f"jobs/{damaged.id}/spec is damaged"):
        job_index.job(damaged.id).status()


def test_an_unknown_or_unsafe_id_is_refused_and_writes_nothing(job_index, tmp_path):
    with pytest.raises(NotFound, match="no job 'abc'"):
        job_index.job("abc").cancel()
    with pytest.raises(InvalidOption, match="not a valid job id"):
        job_index.job("../models")
    assert list(tmp_path.iterdir()) == []


def reported(points):
    """The loss curve after a report of each (progress, loss)."""
    reached = JobProgress()
    for progress, loss in points:
        reached = JobProgress(progress=progress, loss=loss).extend_curve(reached)
    return reached.curve


def test_the_curve_has_each_loss_once():
    assert reported([(0.05, None), (0.1, 3.0), (0.8, 2.0), (0.9, 2.0)]) == [(0.1, 3.0), (0.8, 2.0)]


def test_a_long_fit_keeps_a_short_even_curve_with_both_ends():
    curve = reported((at / 2000, 2000.0 - at) for at in range(2001))

    assert (len(curve), curve[0], curve[-1]) == (100, (0, 2000), (1, 0))
    assert np.diff([progress for progress, _ in curve]).max() < 0.02
