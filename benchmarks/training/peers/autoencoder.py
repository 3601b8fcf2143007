"""python autoencoder.py ae|vae BATCH_SIZE RATE TRAINING.npz EPOCHS SCORED.npz [--last-only]

Fits Pythae's 784-512-16 network, and reports its loss on SCORED after each epoch, or only after the last.
"""

import json
import sys
import time

import numpy as np
import torch
from pythae.data.datasets import BaseDataset
from pythae.models import AE, VAE, AEConfig, VAEConfig
from pythae.trainers import BaseTrainer, BaseTrainerConfig
from pythae.trainers.training_callbacks import TrainingCallback

method, batch_size, rate, training_file, epochs, scored_file, *last_only = sys.argv[1:]
losses, scoring_seconds = [], []


def load(file: str) -> torch.Tensor:
    """The images as `(rows, 784)`, from 0 to 1."""
    return torch.from_numpy(np.load(file)["images"]).flatten(1) / 255


class Scorer(TrainingCallback):
    """Records the loss on the scored images, without disturbing the fit's random numbers."""

    def on_epoch_end(self, *_: object, **__: object) -> None:
        """Score the model as it stands."""
        started = time.perf_counter()
        with torch.no_grad(), torch.random.fork_rng():
            torch.manual_seed(0)
            losses.append(model.eval()({"data": load(scored_file)}).loss.item())
        scoring_seconds.append(time.perf_counter() - started)


training = load(training_file)
torch.manual_seed(0)
sizes = {"input_dim": (784,), "latent_dim": 16}
model = AE(AEConfig(**sizes)) if method == "ae" else VAE(VAEConfig(**sizes, reconstruction_loss="bce"))
settings = BaseTrainerConfig(
    num_epochs=int(epochs),
    per_device_train_batch_size=int(batch_size),
    learning_rate=float(rate),
    optimizer_params={"fused": True},
    no_cuda=True,
)
dataset = BaseDataset(training, torch.zeros(len(training)))
trainer = BaseTrainer(model, dataset, training_config=settings, callbacks=[] if last_only else [Scorer()])
torch.optim.Adam(model.parameters())  # the first optimiser imports PyTorch's compiler, which is not the fit

started = time.perf_counter()
trainer.train()
seconds = time.perf_counter() - started - sum(scoring_seconds)
if last_only:
    Scorer().on_epoch_end()
print("\n" + json.dumps({"fit_seconds": seconds, "extra_seconds": sum(scoring_seconds), "losses": losses}))
