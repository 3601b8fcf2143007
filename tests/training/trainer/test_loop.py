"""The training loop: its schedule under a time limit, and what it does for a large network."""

import pytest

from latentry.training.trainer import loop


def test_a_time_limit_shortens_the_schedule_and_still_ends_it(progress, monkeypatch):
    taken = []  # each step takes a second
    monkeypatch.setattr(loop.time, "perf_counter", taken.__len__)
    trainer = loop.Trainer(examples=None, progress=progress, time_limit=100, started=0)
    first, second = ([taken.append(1) or at for at in trainer.schedule(10_000, share)] for share in (0.6, 1))
    assert (len(first), len(second)) == (60, 40)
    assert min(first[-1], second[-1]) > 0.97


@pytest.mark.parametrize("method", ["denoising-ae", "vae", "gan"])
def test_a_fit_in_bfloat16_learns(fit, customers, monkeypatch, method):
    monkeypatch.setattr(loop, "has_bfloat16", lambda device: True)
    monkeypatch.setattr(loop, "_LARGE", 0)
    metrics = fit(customers, method, epochs=25, hidden=[32], learning_rate=0.01, clusters=2).metrics
    assert metrics["loss"] < 0.5 * metrics["baseline_loss"]


def test_whitening_lowers_the_loss_of_a_short_fit(fit, digits, monkeypatch):
    def loss():
        return fit(digits, "ae", hidden=[128], latent=16, epochs=6, clusters=2).metrics["loss"]

    plain = loss()
    monkeypatch.setattr(loop, "_LARGE", 0)
    monkeypatch.setattr(loop, "has_bfloat16", lambda _: False)
    assert loss() < 0.9 * plain
