import numpy as np
import pytest
from traced_scenes import BOX, PATH, Scene

from pidnet_ros import Segmenter
from pidnet_ros.model.files import PACKAGED_MODELS

BLUE, ASPHALT, GREEN = (150, 190, 235), (112, 112, 116), (50, 84, 38)
PAINTS = [(70, 36, 30), (200, 196, 180), (60, 90, 140), (150, 80, 60), (30, 32, 34)]


@pytest.mark.parametrize("name", PACKAGED_MODELS)
@pytest.mark.parametrize("metres", [0.8, 1.5])
def test_a_plain_wall_before_a_low_camera_is_not_ground(name, metres):
    scene = Scene(lambda x, y: abs(y) < 0.7, [((metres, -3, 0), (metres + 0.3, 3, 0.5), BOX)])
    ids = scene.photograph((0, 0, 0.5, 0, 0.45, 0.2), size=(320, 240))[0]
    grain = np.random.default_rng(0).integers(0, 8, (*ids.shape, 1))
    segmenter = Segmenter(name)
    ground = [segmenter.class_names.index(kind) for kind in ("road", "sidewalk")]
    for paint in PAINTS:
        picture = np.array([BLUE, ASPHALT, GREEN, paint])[ids] + grain
        is_ground = np.isin(segmenter(picture.astype(np.uint8)).labels, ground)
        assert is_ground[ids == BOX].mean() < 0.1, paint
        assert is_ground[ids == PATH].mean() > 0.9, paint
