import pytest
import timm
import torch

from federation.errors import ConferraError
from federation.models.architectures import ARCHITECTURES, Backbone
from federation.models.pretrained import _locate, pretrained_weights
from federation.plan import ArchitectureName

IMAGES = torch.rand(1, 3, 224, 224, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", ArchitectureName)
def test_a_backbone_has_the_stated_features_and_every_parameter_gets_a_gradient(name):
    backbone = Backbone.from_tensors(name, pretrained_weights(name)).requires_grad_(True)
    stages = backbone(IMAGES)
    assert tuple(stage.shape[1] for stage in stages.maps) == ARCHITECTURES[name].widths
    assert stages.features().shape == (1, ARCHITECTURES[name].features)
    stages.pooled().square().sum().backward()
    assert all(parameter.grad is not None for parameter in backbone.parameters())


def test_our_transformer_gives_what_timms_does():
    name = ArchitectureName.DINOV2_S
    reference = timm.create_model(ARCHITECTURES[name].timm_name, pretrained=True, img_size=224).eval()
    backbone = Backbone.from_tensors(name, pretrained_weights(name))
    with torch.no_grad():
        tokens = reference.forward_features((IMAGES - backbone.colour_mean) / backbone.colour_deviation)
    torch.testing.assert_close(backbone(IMAGES).class_tokens[-1], tokens[:, 0], atol=1e-3, rtol=0)


def test_weights_come_from_a_folder_and_are_never_made_up(tmp_path, monkeypatch):
    name = ArchitectureName.MOBILENET
    timm_name = ARCHITECTURES[name].timm_name
    downloaded, expected = _locate(timm_name), pretrained_weights(name)
    monkeypatch.setenv("CONFERRA_WEIGHTS", str(tmp_path))
    with pytest.raises(ConferraError, match="set CONFERRA_WEIGHTS=FOLDER"):
        pretrained_weights(name)

    file = tmp_path / timm_name / "model.safetensors"
    file.parent.mkdir()
    file.symlink_to(downloaded)
    torch.testing.assert_close(pretrained_weights(name), expected)

    file.unlink()
    monkeypatch.delenv("CONFERRA_WEIGHTS")
    file.symlink_to(_locate(ARCHITECTURES[ArchitectureName.RESNET18].timm_name))
    monkeypatch.setenv("CONFERRA_WEIGHTS", str(tmp_path))
    with pytest.raises(ConferraError, match="does not hold the weights"):
        pretrained_weights(name)
