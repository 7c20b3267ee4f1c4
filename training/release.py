"""The last step of a run: the model that a robot loads."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from pidnet_ros.data.datasets.samples import Sample
from pidnet_ros.evaluation.calibration import (
    CALIBRATION_FRAMES,
    MEASURING_FRAMES,
    CalibrationFrame,
    calibrate,
    spread,
)
from pidnet_ros.evaluation.familiarity_fit import with_familiarity
from pidnet_ros.model.files import Model
from pidnet_ros.synthetic.street import render_street
from pidnet_training.data.crops import FIRST_TRAINING_STREET
from pidnet_training.data.survey import Survey
from pidnet_training.data.unlabelled import Pool, UnlabelledFrame

logger = logging.getLogger(__name__)

_FAMILIAR_FRAMES = 128  # of the labelled, and of the unlabelled


def released(model: Model, survey: Survey, pool: Pool, rendered_share: float) -> Model:
    """In fp16, with INT8 ranges and the fingerprints of the labelled images that it has seen."""
    seen = {*model.info.trained_on, *(sample.picture_fingerprint() for sample in survey.training)}
    model = replace(model.in_fp16(), info=replace(model.info, trained_on=tuple(sorted(seen))))

    def frames(among: Sequence[Sample | UnlabelledFrame], wanted: int) -> list[CalibrationFrame]:
        return [
            CalibrationFrame.of(model.info, *one.read(survey.scheme))
            if isinstance(one, Sample)
            else CalibrationFrame.of(model.info, one.read())
            for one in (among[index] for index in spread(len(among), wanted))
        ]

    calibration: list[Sample | UnlabelledFrame] = [*survey.training, *pool.taught]
    held_out: Sequence[Sample | UnlabelledFrame] = pool.unseen or survey.validation
    if not held_out:
        calibration, held_out = [*survey.training[::2], *pool.taught], survey.training[1::2]
    if not held_out:
        return model
    logger.info("Calibrating INT8")
    measuring = frames(held_out, MEASURING_FRAMES)
    model = calibrate(model, frames(calibration, CALIBRATION_FRAMES), measuring)
    # It takes more frames to tell what belongs among varied scenes.
    measured = set(held_out)
    familiar = frames([one for one in survey.training if one not in measured], _FAMILIAR_FRAMES)
    familiar += frames(pool.taught, _FAMILIAR_FRAMES)
    for seed in range(round(rendered_share * len(familiar))):
        street, _ = render_street(model.info.native_size, seed=FIRST_TRAINING_STREET + seed)
        familiar.append(CalibrationFrame.of(model.info, street))
    return with_familiarity(model, (f.image for f in familiar), (f.image for f in measuring))
