import json
import random
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from pidnet_ros import ModelError
from pidnet_ros.model.files import DEFAULT_MODEL, PACKAGED_MODELS, open_model
from pidnet_ros.model.info import FamiliarityStatistics

VERSION_1 = Path(__file__).parent / "stored" / "version_1.safetensors"


@pytest.fixture
def reopen(tmp_path):
    def opened(content):
        (tmp_path / "model").write_bytes(content)
        return open_model(tmp_path / "model")

    return opened


def edited(content, change):
    """`change` gets the safetensors header and our metadata."""
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:end])
    metadata = header["__metadata__"]
    fields = json.loads(metadata["pidnet_ros"])
    change(header, fields)
    metadata["pidnet_ros"] = json.dumps(fields)
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + content[end:]


def test_a_file_of_the_first_release_keeps_its_digest_and_results():
    model = open_model(VERSION_1)
    assert model.digest == "fe7f214f6682428ea945226656acf162bffe397b25a6becd1ed9e8b1efc95c61"
    assert (model.info.labels.names[2], model.info.int8.ranges) == ("Tür", {"stem2": (0, 5.5)})
    assert (model.info.licence, model.info.trained_on) == (None, ())
    with torch.no_grad():
        logits = model.network()(torch.linspace(-2, 2, 3 * 64 * 64).reshape(1, 3, 64, 64)).main
    assert logits.mean((0, 2, 3)).tolist() == pytest.approx([0.21254, 0.26211, -0.00153], abs=2e-5)


def test_later_fields_are_stored_and_only_those_that_change_results_change_the_digest(reopen):
    old = open_model(VERSION_1)
    info = replace(old.info, licence="MIT", trained_on=("a1", "b2"))
    model = reopen(replace(old, info=info).to_bytes())
    assert (model.info, model.digest) == (info, old.digest)
    info = replace(info, familiarity=FamiliarityStatistics((0.5,) * 8, ((1.0,) * 8,), 2.0))
    model = reopen(replace(old, info=info).to_bytes())
    assert model.info == info
    assert model.digest != old.digest


def test_a_flipped_bit_is_refused_or_changes_nothing(reopen):
    model, generator = open_model(VERSION_1), random.Random(0)
    content = model.to_bytes()
    for end in [1200, len(content)] * 100:  # our metadata, and anywhere
        damaged = bytearray(content)
        damaged[generator.randrange(end)] ^= 1 << generator.randrange(8)
        with suppress(ModelError):
            assert reopen(damaged).digest == model.digest


def test_an_interrupted_copy_is_refused_with_or_without_a_checksum(reopen):
    for content in (VERSION_1.read_bytes(), open_model(VERSION_1).to_bytes()):
        with pytest.raises(ModelError, match="copy it again"):
            reopen(content[:-2000] + bytes(2000))


@pytest.mark.parametrize(
    "change",
    [
        lambda header, _: header["stem1.conv.bias"].update(dtype="BF16"),
        lambda header, _: header["stem1.conv.bias"].update(dtype="I16"),
        lambda header, _: header["stem1.conv.bias"].update(shape=[2**62, 2**62]),
        lambda header, _: header.update(__metadata__=3),
        lambda header, _: header.update(__metadata__={"pidnet_ros": "[" * 100_000}),
        lambda _, fields: fields.update(format_version="1"),
        lambda _, fields: fields.update(format_version=2),
        lambda _, fields: fields.update(mean=[0, 0, float("nan")]),
        lambda _, fields: fields.update(input_margin=10**400),
        lambda _, fields: fields.update(licence=[]),
        lambda _, fields: fields.pop("labels"),
        lambda _, fields: fields["labels"].update(names="abc"),
        lambda _, fields: fields["int8"]["narrow"].update(agreement=None),
        lambda _, fields: fields["architecture"].update(variant="l", width=512),
    ],
)
def test_a_damaged_header_is_a_model_error(change, reopen):
    with pytest.raises(ModelError):
        reopen(edited(VERSION_1.read_bytes(), change)).network()


def test_unknown_keys_are_no_damage(reopen):
    def add_keys(header, fields):
        for part in (header["__metadata__"], fields, fields["architecture"], fields["int8"]):
            part["note"] = "from the night shift"

    model = open_model(VERSION_1)
    for content in (VERSION_1.read_bytes(), model.to_bytes()):
        assert reopen(edited(content, add_keys)).digest == model.digest


def test_a_packaged_name_wins_over_a_file_unless_it_is_given_as_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("default").write_bytes(VERSION_1.read_bytes())
    assert open_model("default").name == str(DEFAULT_MODEL)
    assert open_model(Path("fast")).name == str(PACKAGED_MODELS["fast"])
    for name in ("./default", Path("default")):
        assert len(open_model(name).info.labels) == 3
    with pytest.raises(ModelError, match="packaged models: default, fast"):
        open_model("fats")


def test_licences(authors_checkpoint):
    info = open_model().info
    assert info.non_commercial
    assert open_model(authors_checkpoint()).info.non_commercial
    for licence in ("MIT AND CC-BY-NC-SA-4.0", "PolyForm-Noncommercial-1.0.0"):
        assert replace(info, licence=licence).non_commercial
    for licence in (None, "NCSA", "CC-BY-4.0", "Acme Inc"):
        assert not replace(info, licence=licence).non_commercial
