from pathlib import Path

import cv2
import numpy as np
import pytest
from samples import save_mask, shapes, shapes_dataset, street_dataset

from pidnet_ros import InputError
from pidnet_ros.data.datasets.discovery import open_dataset
from pidnet_ros.data.datasets.samples import Sample
from pidnet_ros.data.images import write_image
from pidnet_ros.model.labels import CAMVID
from pidnet_training.data.augment import another_camera
from pidnet_training.data.crops import Crops
from pidnet_training.data.holdout import hold_out
from pidnet_training.data.store import SampleStore
from pidnet_training.data.survey import survey
from pidnet_training.recipe import DataRecipe, load_recipe


def held_out(names):
    samples = [Sample(Path(name), Path()) for name in names]
    parts = hold_out(samples, {sample: np.ones(2, int) for sample in samples}, 0.2)
    return ([str(sample.image) for sample in part] for part in parts)


def test_whole_recordings_are_held_out():
    names = [
        f"{drive}_{index}.png"
        for drive in ("hall", "lab", "run1", "run2", "yard")
        for index in range(10)
    ]
    assert list(held_out(names)) == [names[:40], names[40:]]


@pytest.mark.parametrize("pattern", ["frame_{}.png", "cam_12-{}-07.png"])
def test_one_recording_gives_up_a_block_of_time_and_its_neighbours(pattern):
    names = [pattern.format(index) for index in range(50)]
    assert list(held_out(names)) == [names[:38], names[40:]]


def test_a_copy_of_a_held_out_picture_is_not_trained_on(tmp_path):
    root = shapes_dataset(tmp_path, 10)
    for end in (0, 9):
        for source in root.glob(f"*/frame_{end}.*"):
            source.with_stem(f"frame_{4 + end % 2}").write_bytes(source.read_bytes())
    surveyed = survey(open_dataset(root), DataRecipe())
    training, validation = (
        {sample.image.read_bytes() for sample in part}
        for part in (surveyed.training, surveyed.validation)
    )
    assert not training & validation
    assert "copies of validation images" in surveyed.report()


def test_the_check_names_every_problem_at_once(tmp_path):
    root = shapes_dataset(tmp_path, 8)
    (root / "masks/frame_0.png").unlink()
    (root / "images/frame_1.png").unlink()
    save_mask(root / "masks/frame_2.png", np.zeros((5, 6), np.uint8))
    save_mask(root / "masks/frame_3.png", shapes(3)[1] + 7)
    with pytest.raises(InputError) as error:
        survey(open_dataset(root), DataRecipe())
    for problem in ("frame_0.png has no mask", "frame_1.png has no image", "is 6x5", "7, 8, 9"):
        assert problem in str(error.value)


def test_the_check_prints_the_balance_and_what_validation_lacks(tmp_path):
    root = shapes_dataset(tmp_path, 10)
    for index in (0, 1, 8, 9):
        save_mask(root / f"masks/frame_{index}.png", shapes(index)[1] % 2)
    report = survey(open_dataset(root), DataRecipe()).report()
    assert "crate   10.9%" in report
    assert "ball is missing from validation" in report


def test_crops_keep_labels_on_their_objects_and_swap_mirror_pairs(tmp_path):
    labels = np.zeros((64, 96), np.uint8)
    labels[:, 48:] = 1
    for index in range(5):
        write_image(tmp_path / f"images/{index}.png", np.uint8([(200, 0, 0), (0, 0, 200)])[labels])
        save_mask(tmp_path / f"masks/{index}.png", labels)

    def crops(classes):
        (tmp_path / "classes.yaml").write_text(classes)
        surveyed = survey(open_dataset(tmp_path), DataRecipe(validation_split=None))
        stream = Crops(
            SampleStore(surveyed, (96, 64), 1), load_recipe("finetune"), (96, 64), epoch=0
        )
        return [stream[index][:2] for index in range(20)]

    plain = crops("classes: [red, blue]")
    for image, ids in plain:
        assert np.mean((image[..., 2] > image[..., 0])[ids != 255] == ids[ids != 255]) > 0.97
    assert {ids[32, 32] for _, ids in plain} == {0, 1}  # some are flipped
    paired = crops("classes: [left, right]\nmirror_pairs: [[left, right]]")
    assert all(np.nonzero(ids == 0)[1].mean() < np.nonzero(ids == 1)[1].mean() for _, ids in paired)


def test_pasting_brings_rare_classes_with_their_pixels(tmp_path):
    labels = np.zeros((64, 96), np.uint8)
    for index in range(10):
        labels[28:36, 44:52] = index == 0
        write_image(tmp_path / f"images/{index}.png", np.uint8([(200, 0, 0), (0, 0, 200)])[labels])
        save_mask(tmp_path / f"masks/{index}.png", labels)
    (tmp_path / "classes.txt").write_text("red\nblue")
    store = SampleStore(
        survey(open_dataset(tmp_path), DataRecipe(validation_split=None)), (96, 64), 2
    )
    recipe = load_recipe("finetune", ["augment.paste_share=1", "augment.rare_class_share=0"])
    crops = [Crops(store, recipe, (96, 64), epoch=0)[index] for index in range(16)]
    blues = [np.median(image[ids == 1], axis=0) for image, ids, *_ in crops if (ids == 1).any()]
    assert len(blues) > 12
    assert all(blue > red for red, _, blue in blues)


def test_large_images_are_decoded_once_and_read_back_the_same(tmp_path):
    surveyed = survey(open_dataset(shapes_dataset(tmp_path, 5)), DataRecipe())
    store = SampleStore(surveyed, (24, 16), zoom=2, cache=tmp_path / "cache")
    image, labels = store.read(0)
    surveyed.training[0].image.unlink()
    assert (image.shape, set(np.unique(labels))) == ((32, 48, 3), {0, 1, 2})
    assert all(map(np.array_equal, store.read(0), (image, labels)))


def test_fine_tuning_leaves_hue_alone():
    orange = np.full((32, 32, 3), (200, 120, 40), np.uint8)
    recipe, random = load_recipe("finetune").augment, np.random.default_rng(0)
    views = [orange, *(another_camera(orange, recipe, random) for _ in range(40))]
    hues = [np.median(cv2.cvtColor(view, cv2.COLOR_RGB2HSV)[..., 0]) for view in views]
    assert np.abs(np.array(hues) - hues[0]).max() <= 2  # of 180


def test_walls_are_labelled_building_and_leave_ground(tmp_path):
    (tmp_path / "classes.txt").write_text("\n".join(CAMVID.names))
    data = open_dataset(street_dataset(tmp_path, split="train"))
    store = SampleStore(survey(data, DataRecipe(validation_split=None)), (96, 64), 1)

    def masks(share):
        crops = Crops(store, load_recipe("finetune", [f"data.wall_share={share}"]), (96, 64), 0)
        return np.array([crops[index].labels for index in range(60)])

    open_streets, walls = masks(0), masks(0.9)
    building, road = map(CAMVID.names.index, ("building", "road"))
    assert np.mean(open_streets[:, 46] == building) < 0.05  # well below the horizon
    assert np.mean(walls[:, 46] == building) > 0.1
    assert np.mean(walls[:, -2] == road) > 0.5
