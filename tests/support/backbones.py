"""A stand-in for a pretrained backbone, which needs no download."""

import torch


def tiny_backbone(folder):
    """Save a tiny DINOv2 with random weights in the hub's format, and return its folder."""
    from transformers import BitImageProcessorPil, Dinov2Config, Dinov2Model

    config = Dinov2Config(
        hidden_size=32, num_hidden_layers=1, num_attention_heads=2, image_size=16, patch_size=4,
        initializer_range=0.2,
    )  # fmt: skip
    with torch.random.fork_rng():
        torch.manual_seed(0)
        Dinov2Model(config).save_pretrained(folder)
    sizes = {"size": {"shortest_edge": 18}, "crop_size": {"height": 16, "width": 16}}
    BitImageProcessorPil(**sizes).save_pretrained(folder)
    return str(folder)
