from dataclasses import replace

import numpy as np
import pytest
import torch

from pidnet_ros import InputError, Segmenter
from pidnet_ros.model.files import Model, open_model
from pidnet_ros.model.layers import Residual
from pidnet_ros.model.network import normalise
from pidnet_ros.synthetic.street import render_street
from pidnet_training.starts.pruning import prune


def streets(info, *metres):
    images = np.stack([render_street((192, 128), distance)[0] for distance in metres])
    return normalise(torch.from_numpy(images), info)


@pytest.mark.parametrize("variant", ["s", "l"])
@torch.no_grad()
def test_channels_that_repeat_others_go_at_no_cost(variant, authors_checkpoint):
    model = open_model(authors_checkpoint(variant))
    network = model.network()
    blocks = [module for module in network.modules() if isinstance(module, Residual)]
    makers = [part for block in blocks for unit in block.convs[:-1] for part in unit.children()]
    for module in [*makers, network.main_head.hidden.conv, network.main_head.classify.norm]:
        for tensor in module.state_dict().values():
            if tensor.ndim:
                tensor[1::2] = tensor[::2]

    pruned = prune(network, 0.5, streets(model.info, *range(0, 1920, 20)))
    unseen = streets(model.info, 5000)
    before, after = network(unseen).main, pruned(unseen).main
    assert (after - before).norm() / before.norm() < 0.02
    sizes = [sum(map(torch.numel, each.parameters())) for each in (network, pruned)]
    assert sizes[1] < 0.6 * sizes[0]


def test_a_pruned_model_opens_and_can_be_pruned_again(float_model, street, tmp_path):
    network = prune(float_model.network(), 0.25, streets(float_model.info, 0, 30, 60, 90))
    info = replace(float_model.info, architecture=network.architecture)
    Model.from_network(info, network).save(tmp_path / "pruned.safetensors")
    before, after = (
        Segmenter(model, input_size=(192, 128))(street[0]).labels
        for model in (float_model, tmp_path / "pruned.safetensors")
    )
    assert np.mean(before == after) > 0.8
    with pytest.raises(InputError, match="removes no channel"):
        prune(network, 0.01, streets(info, 0))


def test_blocks_and_single_widths_can_go_and_the_model_still_runs(float_model, street, tmp_path):
    widths, depths = {"stem": 16, "fusion": 32, "boundary_head": 16}, {"context3": 1}
    original = float_model.network()
    network = prune(original, 0, streets(float_model.info, 0, 30), widths, depths)
    assert (len(network.context3), network.stem2.conv.in_channels) == (1, 16)
    assert torch.equal(
        network.trunk1[0].convs[0].conv.weight, original.trunk1[0].convs[0].conv.weight
    )
    kept = original.fusion.detail.conv.weight[:32, :32]
    assert torch.equal(network.fusion.detail.conv.weight, kept)
    info = replace(float_model.info, architecture=network.architecture, familiarity=None)
    Model.from_network(info, network).save(tmp_path / "pruned.safetensors")
    segmenter = Segmenter(tmp_path / "pruned.safetensors", "torch", "fp32", (96, 64))
    assert segmenter(street[0]).labels.shape == street[1].shape
    with pytest.raises(InputError, match=r"depths\.contxt3; did you mean context3"):
        prune(original, 0, streets(info, 0), depths={"contxt3": 1})
