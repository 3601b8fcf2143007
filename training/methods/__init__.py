"""The registry of methods. A method's catalogue entry, docs table and contract tests follow from its line."""

from pkgutil import resolve_name

from .base import Method

FAMILIES = {
    "Prototypes and linear codes": {
        "kmeans": "kmeans:KMeans",
        "kohonen": "kohonen:Kohonen",
        "som": "som:SOM",
        "pca": "pca:PCA",
        "sparse-coding": "sparse_coding:SparseCoding",
    },
    "Autoencoders": {
        "ae": "ae:AE",
        "sparse-ae": "sparse_ae:SparseAE",
        "denoising-ae": "denoising_ae:DenoisingAE",
        "masked-ae": "masked_ae:MaskedAE",
        "contractive-ae": "contractive_ae:ContractiveAE",
        "relational-ae": "relational_ae:RelationalAE",
        "stacked-ae": "stacked_ae:StackedAE",
        "supervised-ae": "supervised_ae:SupervisedAE",
    },
    "Generative and energy models": {
        "vae": "vae:VAE",
        "gan": "gan:GAN",
        "aae": "aae:AAE",
        "vae-gan": "vae_gan:VAEGAN",
        "rbm": "rbm:RBM",
        "dbn": "dbn:DBN",
        "rbm-cf": "rbm_cf:RBMCF",
    },
    "Self-supervised encoders": {
        "simclr": "simclr:SimCLR",
        "moco": "moco:MoCo",
        "contrastive": "contrastive:Contrastive",
        "context-prediction": "context_prediction:ContextPrediction",
    },
    "Models from models": {
        "pretrained": "pretrained:Pretrained",
        "transfer": "transfer:Transfer",
        "multitask": "multitask:Multitask",
        "few-shot": "few_shot:FewShot",
        "tangent-classifier": "tangent_classifier:TangentClassifier",
        "invert": "invert:Invert",
        "distill": "distill:Distill",
        "lupi": "lupi:LUPI",
    },
}

METHODS: dict[str, type[Method]] = {
    name: resolve_name(f"{__name__}.{path}") for family in FAMILIES.values() for name, path in family.items()
}

DEFAULT_METHOD = "denoising-ae"
