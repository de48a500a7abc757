"""The convolutional models of vision_models.py. Those with no published weights here get random ones."""

from collections.abc import Callable
from typing import Any

import timm
import torch
import transformers
from torch import nn


def _two_convolutions(inputs: int, outputs: int) -> Any:
    layers = []
    for channels in (inputs, outputs):
        layers += [nn.Conv2d(channels, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256)) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(_two_convolutions, (3, *widths), widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[-2::-1])
        self.merge = nn.ModuleList(_two_convolutions(2 * width, width) for width in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Any) -> Any:
        skips = [self.down[0](x)]
        for block in self.down[1:]:
            skips.append(block(nn.functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


class WhisperEncoder(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.encoder = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder

    def forward(self, x: Any) -> Any:
        return self.encoder(x)[0]


_MAKERS: dict[str, Callable[[], Any]] = {
    "resnet18": lambda: timm.create_model("resnet18.a1_in1k", pretrained=True),
    "resnet50": lambda: timm.create_model("resnet50.a1_in1k", pretrained=True),
    "mobilenetv2": lambda: timm.create_model("mobilenetv2_100"),
    "convnext": lambda: timm.create_model("convnext_tiny", ls_init_value=0.1),
    "unet": UNet,
    "whisper": WhisperEncoder,
}


def load(name: str) -> Any:
    torch.manual_seed(0)
    model = _MAKERS[name]().eval()
    for weight in model.parameters():
        # Out of the file's mapping; and an exporter would share or drop vectors that are all alike.
        is_uniform = bool((weight == weight.flatten()[0]).all())
        weight.data = weight.data + (0.1 * torch.randn_like(weight) if is_uniform else 0)
    return model
