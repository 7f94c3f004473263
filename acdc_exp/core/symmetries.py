"""The dihedral group: the eight flips and rotations of an image, by index. 0 is the identity."""

from torch import Tensor

# The number of 90° rotations, and whether the rows are then reversed.
TRANSFORMS = ((0, False), (1, True), (0, True), (3, False), (2, True), (1, False), (2, False), (3, True))
DIHEDRAL_GROUP = tuple(range(len(TRANSFORMS)))
MIRROR_GROUP = (0, TRANSFORMS.index((2, True)))  # keeps an image upright


def apply_transform(index: int, images: Tensor) -> Tensor:
    rotations, flip = TRANSFORMS[index]
    return images.rot90(rotations, (-2, -1)).flip([-2] * flip) if index else images


def invert_transform(index: int, images: Tensor) -> Tensor:
    rotations, flip = TRANSFORMS[index]
    return images.flip([-2] * flip).rot90(-rotations, (-2, -1)) if index else images
