"""ICL_PathReport: a small MLP at each node of the report tree reads the slide's embedding."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from slidescribe.models.nn.mil import Tiles, mlp
from slidescribe.models.recipe import Prediction, Query, TrainingData
from slidescribe.models.reg2025.base import NetworkRecipe, NetworkSetup, TrainingStage, slide_embedding
from slidescribe.models.reg2025.report_tree import ReportTree, TreeNode
from slidescribe.reports.report import Report

_STAGE = TrainingStage("experts", length=3, batch_size=128, pooled=True)
_NOISE = 0.5
_MIXUP = torch.distributions.Beta(0.4, 0.4)


class TreeOfExperts(NetworkRecipe):
    def __init__(self, setup: NetworkSetup) -> None:
        super().__init__(setup)
        self.tree = ReportTree(setup.entries, setup.vocabulary)
        self.experts = nn.ModuleList(mlp(sum(setup.widths), setup.hidden, len(n.options)) for n in self.tree.nodes)

    def learn(self, data: TrainingData) -> None:
        if self.tree.nodes:
            self.fit_stage(data, _STAGE, self._loss)

    def predict(self, query: Query) -> Prediction:
        embedding = slide_embedding(self.tiles_of(query))

        def chances(node: TreeNode) -> np.ndarray:
            logits: Tensor = self.experts[node.number](embedding)
            return logits[0].softmax(dim=0).cpu().numpy()

        return Prediction(self.tree.search(chances))

    def _loss(self, tiles: Tiles, reports: Sequence[Report]) -> Tensor:
        """Noisy feature mixup, among the cases that reach each node."""
        embeddings, reaching = slide_embedding(tiles), defaultdict(list)
        for case, report in enumerate(reports):
            for node, option in self.tree.paths[report]:
                reaching[node.number].append((case, option))
        losses = []
        for number, visits in reaching.items():
            cases, options = torch.tensor(visits, device=embeddings.device).T
            own, partners = _MIXUP.sample((len(cases), 1)).to(embeddings), torch.randperm(len(cases))
            mixed = torch.lerp(embeddings[cases[partners]], embeddings[cases], own)
            logits = self.experts[number](mixed + _NOISE * torch.randn_like(mixed))
            wanted = functional.one_hot(options, logits.shape[1]).to(logits)
            losses.append(functional.cross_entropy(logits, torch.lerp(wanted[partners], wanted, own), reduction="sum"))
        return torch.stack(losses).sum() / len(reports)
