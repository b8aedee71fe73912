"""Histogram beside OpenCV and Pillow."""

import numpy as np

import lanewise as lw
from benchmarks.harness import Race, case, optional, prepared
from benchmarks.harness.inputs import photo

cv2 = optional("cv2")
pillow = optional("PIL.Image")


def grey(width=1920, height=1080):
    return cv2.cvtColor(photo(width, height), cv2.COLOR_RGB2GRAY)


@case("histogram/small", lambda: grey(64, 64))
@case("histogram/region", lambda: grey()[100:900, 301:1300])
@case("histogram/rgba", lambda: cv2.cvtColor(photo(1920, 1080), cv2.COLOR_RGB2RGBA))
@case("histogram/rgb", lambda: photo(1920, 1080))
@case("histogram/noise", lambda: np.random.default_rng(0).integers(0, 256, (1080, 1920), np.uint8))
@case("histogram/constant", lambda: np.full((1080, 1920), 114, np.uint8))
@case("histogram/1080p", grey)
def count(make_image):
    image = make_image()
    channels = np.atleast_3d(image).transpose(2, 0, 1)
    expected = np.squeeze([np.bincount(channel.ravel(), minlength=256) for channel in channels])
    return Race(
        ours=lambda: lw.histogram(image),
        peers={
            "opencv": lambda: [cv2.calcHist([image], [k], None, [256], [0, 256]) for k in range(len(channels))],
            "pillow": prepared(lambda: pillow.fromarray(image).histogram),
        },
        verify=lambda result: np.testing.assert_array_equal(result, expected),
        read=image.size,
        written=4 * expected.size,
    )
