"""Pretrained backbones in the format of the Hugging Face hub. Only `pretrained` needs their library."""
