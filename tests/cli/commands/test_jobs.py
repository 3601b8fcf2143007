"""`latentry jobs`."""

import json

from latentry.models.store.job_index import JobRequest


def test_jobs_lists_the_newest_and_says_when_there_are_more(command, store_copy):
    job_index = store_copy.jobs
    ids = [job_index.submit(JobRequest(model="customers", dataset="rows")).id for _ in range(3)]
    some, every = command("jobs", "--limit=2"), command("jobs", "--limit=0", "--json")
    assert [line.split()[0] for line in some.stdout.splitlines()[1:]] == ids[:0:-1]
    assert "--limit 0" in some.stderr and every.stderr == ""
    assert [job["id"] for job in json.loads(every.stdout)["jobs"]] == ids[::-1]
    assert "cancelled" in command("jobs", ids[0], "--cancel").stdout
    assert command("jobs", ids[0], "--follow").returncode == 1
