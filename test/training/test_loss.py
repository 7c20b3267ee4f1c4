from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from pidnet_ros.model.network import Logits
from pidnet_training.losses.pidnet import PIDNetLoss, boundary_target, lovasz
from pidnet_training.recipe import LossRecipe, load_recipe

REFERENCE = dict(np.load(Path(__file__).parents[1] / "reference" / "loss.npz"))


def reference_logits():
    return Logits(*(torch.tensor(REFERENCE[head], requires_grad=True) for head in Logits._fields))


def loss_of(recipe, logits, labels, edges=None):
    if edges is None:
        edges = np.stack([boundary_target(ids) for ids in labels])
    loss = PIDNetLoss(recipe, torch.from_numpy(REFERENCE["class_weights"]))
    return loss(logits, torch.from_numpy(labels), torch.from_numpy(edges))


def test_boundary_truth_is_the_authors_away_from_unlabelled_pixels():
    for ids, edges in zip(REFERENCE["labels"], REFERENCE["edges"], strict=True):
        far = cv2.dilate(ids, np.ones((11, 11))) != 255
        assert edges[far].any()
        assert np.array_equal(boundary_target(ids)[far], edges[far])


def test_strokes_have_no_boundary_but_a_thin_unlabelled_seam_is_one():
    strokes = np.full((40, 60), 255, np.uint8)
    strokes[5:10, 5:50], strokes[25:30, 5:50] = 0, 1
    assert np.array_equal(boundary_target(strokes), np.where(strokes == 255, 255, 0))
    seamed = np.repeat(np.uint8([0, 255, 1]), [18, 4, 18])[:, None].repeat(60, axis=1)
    rows = np.flatnonzero((boundary_target(seamed) == 1).all(axis=1))
    assert set(rows) <= set(range(17, 24))
    assert len(rows) >= 4


def test_unlabelled_pixels_pull_the_boundary_head_neither_way():
    labels = REFERENCE["labels"].copy()
    labels[..., labels.shape[2] // 2 :] = 255
    logits = reference_logits()
    loss_of(LossRecipe(), logits, labels).backward()
    assert logits.boundary.grad[..., 0].any()
    assert not logits.boundary.grad[..., -1].any()


@pytest.mark.parametrize("min_kept", [100, 9000])
def test_the_total_is_the_authors(min_kept):
    total = loss_of(
        LossRecipe(ohem_min_kept=min_kept),
        reference_logits(),
        REFERENCE["labels"],
        REFERENCE["edges"],
    )
    assert total.item() == pytest.approx(REFERENCE[f"total_min_kept_{min_kept}"], rel=1e-5)


@pytest.mark.parametrize("recipe", [LossRecipe(), load_recipe("default").loss])
@pytest.mark.parametrize("only_id", [255, 2])
def test_stays_finite_with_no_valid_pixel_no_boundary_or_one_class(recipe, only_id):
    logits = reference_logits()
    total = loss_of(recipe, logits, np.full_like(REFERENCE["labels"], only_id))
    total.backward()
    assert total.isfinite()
    assert all(head.grad.isfinite().all() for head in logits)


@pytest.mark.parametrize("seed", range(5))
def test_lovasz_of_certain_predictions_is_one_less_the_miou(seed):
    generator = torch.Generator().manual_seed(seed)
    labels, predicted = torch.randint(0, 3, (2, 2, 12, 12), generator=generator)
    labels[0, 0] = 255
    certain = torch.nn.functional.one_hot(predicted, 3).permute(0, 3, 1, 2).float().log()
    truth, guess = labels[labels != 255], predicted[labels != 255]
    ious = [
        ((truth == c) & (guess == c)).sum() / ((truth == c) | (guess == c)).sum() for c in range(3)
    ]
    assert lovasz(certain, labels).item() == pytest.approx(1 - np.mean(ious), abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_lovasz_by_histogram_is_the_papers_by_sorting(seed):
    generator = torch.Generator().manual_seed(seed)
    labels = torch.randint(0, 3, (2, 20, 20), generator=generator)
    labels[0, :3] = 255
    logits = (2 * torch.randn(2, 4, 20, 20, generator=generator)).requires_grad_()
    terms = []
    for present in range(3):
        inside = (labels[labels != 255] == present).float()
        errors, order = (inside - logits.softmax(1)[:, present][labels != 255]).abs().sort(0, True)
        missed = inside[order].cumsum(0)
        jaccard = 1 - (inside.sum() - missed) / (inside.sum() + (1 - inside[order]).cumsum(0))
        terms.append(errors @ torch.diff(jaccard, prepend=torch.zeros(1)))
    exact, ours = sum(terms) / 3, lovasz(logits.log_softmax(1), labels)
    assert ours.item() == pytest.approx(exact.item(), abs=1e-4)
    wanted, found = (torch.autograd.grad(loss, logits)[0] for loss in (exact, ours))
    assert (found - wanted).norm() < 0.01 * wanted.norm()


def test_a_network_with_no_auxiliary_head_loses_only_that_term():
    logits, labels = reference_logits(), REFERENCE["labels"]
    without = loss_of(LossRecipe(), logits._replace(auxiliary=None), labels)
    assert without == loss_of(LossRecipe(auxiliary_weight=0), logits, labels)
