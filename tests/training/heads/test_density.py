"""The Gaussian mixture on codes."""

import torch

from latentry.metrics.labels import UNLABELLED
from latentry.training.heads.density import Density
from latentry.training.trainer.devices import threads


def test_wide_codes_get_their_mixture_after_the_number_of_threads_has_been_set():
    with threads(parallel=True), torch.random.fork_rng():
        torch.set_num_threads(2)
        torch.manual_seed(0)
        codes = torch.randn(1600, 256) + torch.tensor([-3.0, 3.0]).repeat(800)[:, None]
        density = Density()
        density.fit(codes, torch.full((1600,), UNLABELLED), 0)
    torch.testing.assert_close(
        density.means.mean(1).sort().values, torch.tensor([-3.0, 3.0]), atol=0.05, rtol=0
    )
