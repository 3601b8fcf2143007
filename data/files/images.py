from .image_folders import open_images

__all__ = ["open_images"]
