"""Takes in data sets and jobs, and runs the jobs. Their records are the store's: see `models/store/job.py`.

`job_service` is the entry for REST and gRPC. It checks a job with `admission`, and reads a file through
`uploads`, in a child process. A `dispatcher` finds the jobs that are due, and passes them to a `runner`, in
the service or in a Redis `worker`. The runner trains in a child process, `training/job.py`.
"""
