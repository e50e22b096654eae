"""A package of somebody else's, which uses only the public names."""

import json

import numpy as np

import slidescribe


class RawReader(slidescribe.SlideReader):
    suffixes = (".rawslide",)

    def __init__(self, path):
        self.pixels = np.load(path, mmap_mode="r")
        self.level_sizes_px, self.mpp = [self.pixels.shape[1::-1]], 0.5

    def read(self, level, left, top, width, height):
        return np.array(self.pixels[top : top + height, left : left + width])


def load_colours(device):
    return lambda tiles: np.concatenate([tiles.mean(axis=(1, 2)), tiles.std(axis=(1, 2))], axis=1) / 255


class NearestCentroid:
    def __init__(self, centroids):
        self.centroids = centroids

    @classmethod
    def fit(cls, data):
        tiles = {}
        for example in data.examples:
            tiles.setdefault(slidescribe.render(example.report, data.vocabulary), []).append(example.mean_tile["main"])
        return cls({text: np.mean(means, axis=0).tolist() for text, means in tiles.items()})

    def save(self, folder):
        (folder / "centroids.json").write_text(json.dumps(self.centroids))

    @classmethod
    def load(cls, folder, vocabulary, device):
        return cls(json.loads((folder / "centroids.json").read_text()))

    def predict(self, query):
        mean = query.bags["main"].features.mean(axis=0)
        text = min(self.centroids, key=lambda text: np.linalg.norm(mean - self.centroids[text]))
        return slidescribe.Prediction([slidescribe.Candidate(text, 0.9)])


ENCODER = slidescribe.Encoder("colours", load=load_colours, version="2")
RECIPE = slidescribe.RecipeRow("centroid", NearestCentroid, "The nearest mean of a report's slides")
