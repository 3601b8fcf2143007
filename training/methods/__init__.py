"""The registry. A method's catalogue entry, options, docs table and contract tests follow from its line."""

from .ae import AE
from .base import Method
from .denoising_ae import DenoisingAE
from .distill import Distill
from .gan import GAN
from .kmeans import KMeans
from .pca import PCA
from .som import SOM
from .vae import VAE

METHODS: dict[str, type[Method]] = {
    "kmeans": KMeans,
    "pca": PCA,
    "som": SOM,
    "ae": AE,
    "denoising-ae": DenoisingAE,
    "vae": VAE,
    "gan": GAN,
    "distill": Distill,
}

DEFAULT_METHOD = "denoising-ae"
