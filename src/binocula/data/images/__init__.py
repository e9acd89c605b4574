"""From an image's source to the pixels that a network gets."""

from binocula.data.images.preparation import prepare

__all__ = ["prepare"]
