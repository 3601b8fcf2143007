"""python autoencoder.py ae|vae TRAINING.npz TEST.npz BATCH_SIZE RATE: Pythae's 784-512-16, 3 epochs."""

import json
import sys
import time

import numpy as np
import torch
from pythae.data.datasets import BaseDataset
from pythae.models import AE, VAE, AEConfig, VAEConfig
from pythae.trainers import BaseTrainer, BaseTrainerConfig

method, *files, batch_size, rate = sys.argv[1:]
training, test = (torch.from_numpy(np.load(file)["images"]).flatten(1) / 255 for file in files)
torch.manual_seed(0)
sizes = {"input_dim": (784,), "latent_dim": 16}
model = AE(AEConfig(**sizes)) if method == "ae" else VAE(VAEConfig(**sizes, reconstruction_loss="bce"))
settings = BaseTrainerConfig(
    num_epochs=3,
    per_device_train_batch_size=int(batch_size),
    learning_rate=float(rate),
    optimizer_params={"fused": True},
    no_cuda=True,
)
trainer = BaseTrainer(model, BaseDataset(training, torch.zeros(len(training))), training_config=settings)
torch.optim.Adam(model.parameters())  # the first optimiser imports PyTorch's compiler, which is not the fit

begun = time.perf_counter()
trainer.train()
seconds = time.perf_counter() - begun
with torch.no_grad():
    print("\n" + json.dumps({"seconds": seconds, "loss": model.eval()({"data": test}).loss.item()}))
