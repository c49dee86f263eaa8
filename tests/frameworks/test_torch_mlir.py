"""Models as the real torch-mlir exports them, beside eager PyTorch."""

import re

import numpy as np
import pytest
import torch
from torch import nn
from torch_mlir import fx

import rt_types as rt


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(128, 128), nn.Linear(128, 128, bias=False)
        self.layer = nn.TransformerEncoderLayer(128, 4, 192, activation="gelu", batch_first=True)

    def forward(self, tokens):
        mask = torch.ones(tokens.shape[1], tokens.shape[1], dtype=torch.bool).triu(1)
        return self.head(self.layer(self.embedding(tokens), mask))


def conv_net():
    norm = nn.BatchNorm2d(8)
    norm.running_mean.normal_()
    norm.running_var.uniform_(0.5, 2)
    features = (
        nn.Conv2d(3, 8, 3, padding=1),
        norm,
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 8, 3, 2),
    )
    return nn.Sequential(*features, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 10))


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def exported(model, *inputs, output_type="linalg-on-tensors", **options):
    return str(fx.export_and_import(model, *inputs, output_type=output_type, **options))


def assert_agrees(found, model, x):
    np.testing.assert_allclose(found, model(x).detach(), atol=2e-5)


@pytest.fixture(scope="module", params=["transformer", "conv net"])
def case(request):
    """A model, an input, and the text with its weights as constants."""
    torch.manual_seed(0)
    if request.param == "transformer":
        model, x = Transformer().eval(), torch.randint(128, (2, 16))
    else:
        model, x = conv_net().eval(), torch.randn(2, 3, 16, 16)
    return model, x, exported(model, x)


def test_weights_as_constants(case):
    model, x, text = case
    assert_agrees(rt.compile(text).main(x), model, x)


def test_weights_as_arguments(case):
    model, x, _ = case
    weights = dict(model.state_dict())
    stateless = Calling(lambda weights, x: torch.func.functional_call(model, weights, x))
    text = exported(stateless, weights, x)
    assert "dense_resource" not in text
    assert_agrees(rt.compile(text).main(*weights.values(), x), model, x)


def test_weights_as_bound_resources(case):
    """The blobs tell which tensor each name stands for, and are then left out."""
    model, x, text = case
    code, blobs = text.split("{-#")
    tensors = {w.numpy().tobytes().hex().upper(): w for w in model.state_dict().values()}
    entries = re.findall(r'(\S+): "0x\w{8}(\w+)"', blobs)
    main = rt.compile(code, resources={name: tensors[digits] for name, digits in entries}).main
    assert_agrees(main(x), model, x)


def test_a_dynamic_batch():
    model, shapes = conv_net().eval(), [{0: torch.export.Dim("batch", max=64)}]
    main = rt.compile(exported(model, torch.randn(2, 3, 16, 16), dynamic_shapes=shapes)).main
    for x in torch.randn(1, 3, 16, 16), torch.randn(5, 3, 16, 16):
        assert_agrees(main(x), model, x)


def test_the_remedies_of_errors_work():
    model, x = Calling(lambda x: x.cumsum(1).topk(3).values), torch.randn(2, 9)
    with pytest.raises(rt.Error, match=r"got Module\nnote: .*str\(module\)"):
        rt.compile(fx.export_and_import(model, x))
    with pytest.raises(rt.Error, match=r"(?s)tm_tensor.*\nnote: .*output type stablehlo"):
        rt.compile(exported(model, x))
    assert_agrees(rt.compile(exported(model, x, output_type="stablehlo")).main(x), model, x)
