"""The service's settings. Each is a `LATENTRY_*` variable, and each but the keys is also a flag."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from ..api.errors import validate_options
from ..api.names import DEFAULT_STORE, Reference
from ..jobs.processes import MAX_JOB_SECONDS, ProcessLimits
from ..models.recipe import DeviceChoice
from ..models.store.job import LEASE_SECONDS

MIB = 2**20


class WorkerSettings(BaseSettings):
    """The settings of `latentry worker`, which the service has too."""

    model_config = SettingsConfigDict(env_prefix="LATENTRY_", env_ignore_empty=True, frozen=True)

    store: str = Field(default=DEFAULT_STORE, description="A folder or an s3:// URL.")
    device: DeviceChoice = Field(default="auto", description="Where to run; auto takes CUDA if it works.")
    redis: str | None = Field(default=None, repr=False, description="The Redis URL that jobs go through.")
    job_lease: float = Field(
        default=LEASE_SECONDS, gt=0, description="Seconds of silence before a job starts again."
    )
    max_job_seconds: float = Field(
        default=MAX_JOB_SECONDS,
        gt=0,
        description="The longest that a job may run. An upload is read for 15 minutes, or a 24th of this.",
    )
    max_job_bytes: int | None = Field(
        default=None,
        ge=1,
        description="The memory for a job, or for reading an upload; by default, most of the machine's.",
    )

    @property
    def job_limits(self) -> ProcessLimits:
        return ProcessLimits(self.max_job_seconds, self.max_job_bytes)

    @classmethod
    def parse(cls, flags: Mapping[str, Any]) -> Self:
        """Read the settings from `flags`, then the environment, then the defaults."""
        return validate_options(cls, flags)


class Settings(WorkerSettings):
    """The settings of `latentry serve`."""

    host: str = Field(default="127.0.0.1", description="The address to listen on.")
    port: int = Field(default=8000, ge=0, le=65535, description="The REST port; 0 takes a free one.")
    grpc_port: int = Field(default=8001, ge=0, le=65535, description="The gRPC port; 0 takes a free one.")
    workers: int = Field(default=1, ge=1, le=256, description="Serving processes.")
    threads: int | None = Field(
        default=None,
        ge=1,
        description="ONNX Runtime's threads in each process; by default, its share of cores.",
    )
    poll_seconds: float = Field(default=0.5, gt=0, description="How often to look for promotions.")
    require: Annotated[list[str], NoDecode] = Field(
        default=[],
        description="The models, NAME or NAME@VERSION with commas, without which the service is not ready.",
    )
    access_log: bool = Field(default=False, description="Log every request, not only those that fail.")

    # A command line is visible to every user of the machine, so the keys have no flags.
    api_key: str | None = Field(default=None, repr=False, description="The key for operations.")
    admin_key: str | None = Field(default=None, repr=False, description="The key for everything.")
    allow_no_keys: bool = Field(default=False, description="Serve other machines and host names with no key.")
    backbones: Annotated[list[str], NoDecode] = Field(
        default=[],
        description="The hub names and absolute folders, with commas, that a job's pretrained may load.",
    )
    tls_cert: Path | None = Field(default=None, description="A PEM certificate chain, for REST and gRPC.")
    tls_key: Path | None = Field(default=None, description="The PEM private key of the TLS certificate.")

    max_body_bytes: int = Field(default=64 * MIB, ge=1, description="The largest HTTP request.")
    # Lower than a body's, since grpcio copies a whole message while every other request waits.
    max_message_bytes: int = Field(default=32 * MIB, ge=1, lt=2**31, description="The largest gRPC request.")
    max_rows: int = Field(default=100_000, ge=1, description="The most rows in a request, or to generate.")
    max_cells: int = Field(
        default=16_000_000, ge=1, description="The most rows times columns, or pixels, in a request."
    )
    max_pixels: int = Field(default=64_000_000, ge=1, description="The largest image file to decode.")
    max_dataset_bytes: int = Field(default=2048 * MIB, ge=1, description="The largest data set to upload.")
    max_pending_requests: int = Field(default=4096, ge=1, description="Requests at work before more get 503.")
    max_pending_bytes: int = Field(
        default=512 * MIB, ge=1, description="The memory that large requests at work may hold."
    )
    request_timeout: float = Field(default=60, gt=0, description="Seconds from a request's start to its end.")
    max_model_bytes: int = Field(
        default=2048 * MIB, ge=1, description="The memory for loaded graphs and indexes."
    )
    idle_seconds: float = Field(default=3600, gt=0, description="How long an unused model stays loaded.")

    @field_validator("backbones", "require", mode="before")
    @classmethod
    def _split_names(cls, given: str | list[str]) -> list[str]:
        names = ",".join([given] if isinstance(given, str) else given).split(",")
        return [name.strip() for name in names if name.strip()]

    @field_validator("require")
    @classmethod
    def _normalise_references(cls, models: list[str]) -> list[str]:
        return [str(Reference.parse(model)) for model in models]

    @model_validator(mode="after")
    def _require_tls_pair(self) -> Self:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise ValueError("TLS needs a certificate and its key; pass both --tls-cert and --tls-key")
        return self
