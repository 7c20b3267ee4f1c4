"""A training run, from the check of the data to the finished model."""

import itertools
import logging
import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch
from tqdm import tqdm

from pidnet_ros.atomic import scratch_folder
from pidnet_ros.data.datasets.discovery import LabelledData
from pidnet_ros.errors import InputError
from pidnet_ros.evaluation.process_group import ProcessGroup, join_process_group
from pidnet_ros.manifest import OutputFolder, json_bytes
from pidnet_ros.model.files import Model, open_model
from pidnet_ros.model.labels import CAMVID
from pidnet_training.checkpoint import Checkpoint, data_fingerprint
from pidnet_training.data.crops import Batch
from pidnet_training.data.loader import Epoch, batches
from pidnet_training.data.store import SampleStore
from pidnet_training.data.survey import Survey, survey
from pidnet_training.data.unlabelled import Pool, Sources, gather_pool
from pidnet_training.recipe import Recipe, Request
from pidnet_training.release import released
from pidnet_training.run_folder import (
    BEST_FILE,
    LAST_FILE,
    MODEL_FILE,
    PICTURES_FOLDER,
    SUMMARY_FILE,
    claim,
    refuse_existing,
)
from pidnet_training.starts.start import make_start
from pidnet_training.step import Optimisation
from pidnet_training.summary import Summary, example_pictures, last_line
from pidnet_training.teacher.lessons import Lessons
from pidnet_training.validation import Monitor

logger = logging.getLogger(__name__)

_STEPS_BETWEEN_CHECKS = 10  # reading the loss makes Python wait for a GPU


def train(request: Request, data: LabelledData, output: Path, sources: Sources) -> None:
    """Write `output/model.safetensors`. A run that `output` holds already is resumed."""
    with ExitStack() as stack:
        group = stack.enter_context(join_process_group(training=True))
        checkpoint = None
        if group.leads:
            stack.enter_context(claim(output))
            checkpoint = (
                Checkpoint.load(output / LAST_FILE) if (output / LAST_FILE).exists() else None
            )
        checkpoint = group.from_leader(checkpoint)
        recipe = checkpoint.recipe_for(request, output) if checkpoint else request.recipe
        for share in ("rendered_share", "wall_share"):
            if getattr(recipe.data, share) and data.scheme.labels.names != CAMVID.names:
                raise InputError(f"rendered scenes have CamVid's classes; set data.{share}=0")

        surveyed = survey(data, recipe.data, group.leads, teaching=recipe.teacher is not None)
        if group.leads:
            logger.info("%s", surveyed.report())
        scratch = stack.enter_context(scratch_folder())
        pool = gather_pool(sources, recipe, surveyed, scratch / "unlabelled")
        fingerprint = data_fingerprint(surveyed, pool.everything)
        if checkpoint:
            checkpoint.check_data(surveyed, fingerprint, output)
            checkpoint = replace(checkpoint, data=fingerprint)
            if checkpoint.epochs_done == recipe.epochs and (output / MODEL_FILE).exists():
                logger.info("This run has finished already: its model is %s", output / MODEL_FILE)
                return
            refuse_existing(output / MODEL_FILE)
            logger.info("Resuming after epoch %d of %d", checkpoint.epochs_done, recipe.epochs)
        else:
            if group.leads:
                checkpoint = Checkpoint.of_start(request, fingerprint, make_start(recipe, surveyed))
            checkpoint = group.from_leader(checkpoint)
        assert checkpoint
        files = OutputFolder(output, "train", [SUMMARY_FILE, PICTURES_FOLDER], sources.paths)

        run = _Run(recipe, surveyed, pool, checkpoint, group, scratch, output)
        stack.callback(run.monitor.close)
        run.train()
        if group.leads:
            run.finish(files)


class _Run:
    """A run with a teacher and no validation split has two rounds.

    The first holds some labelled images out, for an honest score. The second learns from all.
    """

    def __init__(
        self,
        recipe: Recipe,
        surveyed: Survey,
        pool: Pool,
        checkpoint: Checkpoint,
        group: ProcessGroup,
        scratch: Path,
        output: Path,
    ) -> None:
        self._recipe, self._survey, self._pool, self._checkpoint = (
            recipe,
            surveyed,
            pool,
            checkpoint,
        )
        self._group, self._scratch, self._output = group, scratch, output
        start = checkpoint.start()
        self._native_size = start.info.native_size
        self._optimisation = Optimisation(start, recipe, surveyed.class_shares, group.device)
        self._optimisation.load_state_dict(checkpoint.learner)
        self.monitor = Monitor(surveyed, output, checkpoint.epochs_done)
        self._lessons = None
        if recipe.teacher or recipe.hints:
            self._lessons = Lessons(recipe, pool.taught, self._native_size, scratch, group.device)
        self._second_round = None  # its first epoch
        if recipe.teacher and surveyed.holds_out and recipe.epochs > 1:
            first = round(recipe.teacher.first_round_share * recipe.epochs)
            self._second_round = min(max(1, first), recipe.epochs - 1)

    def train(self) -> None:
        if self._group.leads and not self._checkpoint.epochs_done:
            # Only now that everything has loaded, so that a bad setting claims no folder.
            self._checkpoint.save(self._output / LAST_FILE)
        first = self._own_images(self._survey, "first")
        end = self._second_round or self._recipe.epochs
        if self._checkpoint.epochs_done < end:
            self._train_round(first, first, end)
        if self._second_round and self._checkpoint.epochs_done < self._recipe.epochs:
            self._train_round(
                self._own_images(self._survey.whole(), "second"), first, self._recipe.epochs
            )

    def _own_images(self, surveyed: Survey, name: str) -> SampleStore:
        zoom = self._recipe.augment.scale[1]
        return SampleStore(surveyed, self._native_size, zoom, self._scratch / name)

    def _train_round(self, store: SampleStore, first: SampleStore, end: int) -> None:
        recipe, group = self._recipe, self._group
        if self._lessons:
            store = self._lessons.prepare(store, first, self._checkpoint.first_round_model())
        numbers = range(self._checkpoint.epochs_done, end)
        epochs = [Epoch.planned(number, recipe, store, group.size) for number in numbers]
        stream = batches(store, recipe, epochs, slice(group.rank, None, group.size), group.device)
        for epoch in epochs:
            loss = self._train_epoch(epoch, itertools.islice(stream, epoch.steps))
            self._end_epoch(epoch.number + 1, loss)

    def _train_epoch(self, epoch: Epoch, stream: Iterator[Batch]) -> float:
        """Return the mean loss."""
        title, hidden = f"epoch {epoch.number + 1}/{self._recipe.epochs}", not self._group.leads
        stride, total = (
            1 / (self._recipe.epochs * epoch.steps),
            torch.zeros((), device=self._group.device),
        )
        bar = tqdm(stream, title, epoch.steps, leave=False, disable=hidden or None)
        for step, batch in enumerate(bar):
            progress = (epoch.number * epoch.steps + step) * stride
            total += self._optimisation.step(batch, progress, stride)
            if step % _STEPS_BETWEEN_CHECKS == 0:
                bar.set_postfix(loss=f"{_finite(total) / (step + 1):.3f}", refresh=False)
        return _finite(total) / epoch.steps

    def _end_epoch(self, done: int, loss: float) -> None:
        recipe, checkpoint = self._recipe, replace(self._checkpoint, epochs_done=done)
        if done == self._second_round:
            tensors = self._group.from_leader(self._optimisation.model().tensors)
            weights = {name: torch.from_numpy(tensor) for name, tensor in tensors.items()}
            checkpoint = replace(checkpoint, first_round=weights)
        if self._group.leads:
            self.monitor.record_loss(done, recipe.epochs, loss)
            due = done % recipe.validate_every == 0 or done == recipe.epochs
            if done == self._second_round or (due and self._keeps_best):
                model = self._optimisation.model()
                scores = self.monitor.validate(done, model)
                if scores["miou"] >= checkpoint.best_miou:
                    kept = {"best_miou": scores["miou"], "scored_epoch": done, "scores": scores}
                    checkpoint = replace(checkpoint, **kept)
                    if self._keeps_best:
                        model.save(self._output / BEST_FILE)
            replace(checkpoint, learner=self._optimisation.state_dict()).save(
                self._output / LAST_FILE
            )
        self._checkpoint = checkpoint

    @property
    def _keeps_best(self) -> bool:
        return bool(self._survey.validation) and not self._second_round

    def finish(self, files: OutputFolder) -> None:
        checkpoint, epochs = self._checkpoint, self._recipe.epochs
        model: Model = (
            open_model(self._output / BEST_FILE) if self._keeps_best else self._optimisation.model()
        )
        scores = checkpoint.scores
        if self._keeps_best and scores is None:  # a version 1 checkpoint did not store them
            scores = self.monitor.validate(epochs, model)
        kept_epoch = checkpoint.scored_epoch if self._keeps_best else epochs
        summary = Summary(epochs, kept_epoch, checkpoint.scored_epoch, scores)
        learnt = self._survey.whole() if self._second_round else self._survey
        model = released(model, learnt, self._pool, self._recipe.data.rendered_share)
        for name, content in example_pictures(model, self._pool.shown):
            files.write(f"{PICTURES_FOLDER}/{name}", content)
        files.write(SUMMARY_FILE, json_bytes(vars(summary) | {"licence": model.info.licence}))
        model.save(self._output / MODEL_FILE)  # last, since it marks the run as finished
        logger.info("%s", summary.report())
        if self._pool.shown:
            logger.info("See it on unlabelled frames in %s", self._output / PICTURES_FOLDER)
        logger.info("%s", last_line(model, self._output / MODEL_FILE))


def _finite(loss: torch.Tensor) -> float:
    if not math.isfinite(value := loss.item()):
        raise InputError("the loss is no longer finite; start again with a lower optimizer.rate")
    return value
