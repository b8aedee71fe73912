"""Prepare a photo that Pillow opens for an ImageNet classifier, and save the crop that the model would see.

    python examples/integrations/pillow_images.py photo.jpg crop.png

Needs Pillow.
"""

import argparse

import numpy as np
from PIL import Image, ImageOps

import lanewise as lw

PRE = lw.preset("imagenet", source="rgb").pre
AS_PIXELS = PRE.replace(dtype="uint8", layout="nhwc", scale=1, mean=0, std=1)


def upright_rgb(image):
    """Lanewise sees only an image's bytes: not its EXIF rotation, its palette, or that its channels are CMYK."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        # `convert` would clip these at 255.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGB")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photo")
    parser.add_argument("crop")
    options = parser.parse_args(arguments)
    with Image.open(options.photo) as opened:
        image = upright_rgb(opened)
    tensor, geometry = PRE(image)
    print(tensor.dtype, tensor.shape, geometry)
    Image.fromarray(AS_PIXELS(image)[0][0]).save(options.crop)


if __name__ == "__main__":
    main()
