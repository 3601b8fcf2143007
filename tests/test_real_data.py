"""Real files, from the command line to all five operations over REST and gRPC, with default options."""

import json

import numpy as np
import pandas as pd
import pytest

from support import messages, samples
from support.commands import latentry
from support.service import running_service


@pytest.mark.parametrize(
    ("file", "label"), [("penguins.csv", "species"), ("adult.csv.gz", "income"), ("mnist-test.npz", "labels")]
)
def test_a_file_goes_to_every_operation_over_both_transports(real_data, tmp_path, file, label):
    trained = latentry(
        "train", real_data / file, "--name=real", f"--label={label}", "--json", f"--store={tmp_path}"
    )
    outcome = json.loads(trained.stdout)
    assert outcome["promoted"] and outcome["metrics"]["loss"] < 0.5 * outcome["metrics"]["baseline_loss"]
    if file.endswith(".npz"):
        with np.load(real_data / file) as arrays:
            rows = arrays["images"][:30]
    else:
        rows = samples.records(pd.read_csv(real_data / file, nrows=30, na_values="?"))

    with running_service(tmp_path) as service:
        for operation in ("encode", "reconstruct", "score", "cluster", "denoise", "generate"):
            inputs, options = (None, {"count": 30, "seed": 1}) if operation == "generate" else (rows, {})
            body = {"inputs": inputs.tolist() if isinstance(inputs, np.ndarray) else inputs, **options}
            rest = service.http.post(f"/{operation}?model=real", json=body).raise_for_status().json()
            grpc = getattr(service.grpc, operation.capitalize())(messages.request("real", inputs, **options))
            assert messages.fields(grpc).keys() == rest.keys() - {"model", "version", "warnings"}
            for field, entries in messages.fields(grpc).items():
                assert len(entries) == 30
                if isinstance(entries, list):
                    assert entries == rest[field]
                else:
                    np.testing.assert_allclose(entries, rest[field], rtol=1e-5, atol=1e-5)
