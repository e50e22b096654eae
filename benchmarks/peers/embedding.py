"""LazySlide, from a slide to dinov2-small's features. It runs in its own environment: see embedding-requirements.txt.

usage: embedding.py SLIDE MIN_TISSUE_SHARE ENCODER_FOLDER OUTPUT      pyvips first writes a pyramid into OUTPUT
"""

import sys
from pathlib import Path

import lazyslide as zs
import numpy as np
import torch
from pyramid import write_pyramid
from torchvision.transforms import v2
from transformers import AutoModel

slide, min_tissue_share, encoder, output = sys.argv[1], float(sys.argv[2]), sys.argv[3], Path(sys.argv[4])
model = AutoModel.from_pretrained(encoder).eval()
steps = [
    v2.ToImage(),
    v2.ToDtype(torch.float32, scale=True),
    v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
]


def encode(pixels):
    tokens = model(pixels).last_hidden_state
    return torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1)


wsi = zs.open_wsi(write_pyramid(slide, output / "pyramid.tiff"))
# At 8 µm/px, as Slidescribe does. By default it would drop every piece under a thousandth of the slide.
zs.pp.find_tissues(wsi, level=4, min_tissue_area=1e-5)
zs.pp.tile_tissues(wsi, 224, mpp=0.5, slide_mpp=0.5, edge=True, background_fraction=1 - min_tissue_share)
features = zs.tl.feature_extraction(
    wsi, encode, transform=v2.Compose(steps), device="cpu", batch_size=16, pbar=False, return_features=True
)
np.save(output / "features.npy", features)
print(len(features))
