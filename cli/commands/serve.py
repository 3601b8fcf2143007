"""`latentry serve` and `latentry worker`."""

import os
from argparse import ArgumentParser, Namespace

from ...api.errors import InvalidOption
from ...models.store import Store
from ...service.logs import configure_logging
from ...service.settings import Settings, WorkerSettings
from ..flags import add_flags, given_fields


def configure(parser: ArgumentParser) -> None:
    """Set up `latentry serve` or `latentry worker`."""
    is_service = parser.get_default("command") == "serve"
    parser.description = f"{parser.description} Each flag is also a variable: --device is LATENTRY_DEVICE."
    if is_service:
        parser.description += " The keys are variables only: LATENTRY_API_KEY and LATENTRY_ADMIN_KEY."
    settings, run = (Settings, _serve) if is_service else (WorkerSettings, _worker)
    add_flags(parser, settings, "settings", without=("store", "api_key", "admin_key"))
    parser.set_defaults(run=run)


def _serve(arguments: Namespace) -> None:
    settings = Settings.parse(given_fields(arguments, Settings))
    Store(settings.store).objects.refuse_newer()
    # gRPC reads these as it is imported. The service's children are new programs, never forks of it.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if settings.workers > 1:
        from ...service.supervisor import supervise

        supervise(settings)
    else:
        from ...service.server import serve

        serve(settings)


def _worker(arguments: Namespace) -> None:
    from ...jobs.runner import Runner
    from ...jobs.worker import run_worker

    settings = WorkerSettings.parse(given_fields(arguments, WorkerSettings))
    if settings.redis is None:
        raise InvalidOption("A worker takes its jobs from Redis; pass --redis URL, or set LATENTRY_REDIS.")
    configure_logging()
    runner = Runner(Store(settings.store), settings.device, settings.job_lease, settings.job_limits)
    run_worker(runner, settings.redis)
