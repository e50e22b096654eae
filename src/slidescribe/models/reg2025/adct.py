"""ADCT: ABMIL names the organ, that organ's ABMIL picks from its codebook, and a language model words the labels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from slidescribe.models.nn.decoding import BigramDecoder
from slidescribe.models.nn.heads import LabelEncoder, ReportClass, organ_of, whole
from slidescribe.models.nn.language_model import FrozenLanguageModel, LanguageModelFiles
from slidescribe.models.nn.loop import optimise
from slidescribe.models.nn.mil import Abmil, Adapters, Tiles
from slidescribe.models.nn.tokenizers import SubwordTokenizer
from slidescribe.models.recipe import Candidate, Prediction, Query, TrainingData
from slidescribe.models.reg2025.base import NetworkRecipe, NetworkSetup, TrainingStage
from slidescribe.progress import track
from slidescribe.reports.render import render
from slidescribe.reports.report import Report

_CODEBOOKS = TrainingStage("codebooks", length=6, batch_size=64)
_WORDING = TrainingStage("wording", length=8, batch_size=8, learning_rate=5e-3, weight_decay=0)
_RANK = 8
_CANDIDATES = 8


class _Classifier(nn.Module):
    def __init__(self, setup: NetworkSetup, classes: LabelEncoder, sources: Sequence[int]) -> None:
        super().__init__()
        self.classes, self.sources = classes, sources
        self.adapt = Adapters([setup.widths[source] for source in sources], setup.hidden)
        self.pool, self.head = Abmil(setup.hidden), nn.Linear(setup.hidden, len(classes))

    def forward(self, tiles: Tiles) -> Tensor:
        logits: Tensor = self.head(self.pool(self.adapt([tiles[source] for source in self.sources]))[:, 0])
        return logits


class Adct(NetworkRecipe):
    def __init__(self, setup: NetworkSetup) -> None:
        super().__init__(setup)
        self.codebooks: dict[str | None, list[ReportClass]] = defaultdict(list)
        for entry in setup.entries:
            self.codebooks[entry.report.organ].append(entry)
        # A source that is named after an organ, as in --also prostate=DIR, serves that organ's codebook alone.
        serves = [setup.vocabulary.organ_named(source) for source in setup.config.widths]
        general = [source for source, organ in enumerate(serves) if organ is None]
        self.router = _Classifier(setup, LabelEncoder(setup.entries, organ_of), general)
        self.by_organ = {
            organ: _Classifier(
                setup, LabelEncoder(book, whole), [serves.index(organ)] if organ and organ in serves else general
            )
            for organ, book in self.codebooks.items()
        }
        self.experts = nn.ModuleList(self.by_organ.values())

    def learn(self, data: TrainingData) -> None:
        self.fit_stage(data, _CODEBOOKS, self._loss)
        if language_model := self.setup.language_model:
            # A code always gets the same words, so they are written once, and drafting needs no language model.
            self.config = self.config.model_copy(update={"entries": list(_reworded(self.setup, language_model, data))})
            self.setup = replace(self.setup, config=self.config, language_model=None)

    def predict(self, query: Query) -> Prediction:
        tiles, texts = self.tiles_of(query), {entry.report: entry.text for entry in self.setup.entries}
        organs = dict(zip(self.codebooks, self.router(tiles)[0].softmax(dim=0).tolist(), strict=True))
        organ = query.organ if query.organ and query.organ in organs else max(organs, key=organs.__getitem__)
        chances = self.by_organ[organ](tiles)[0].softmax(dim=0) * (1.0 if organ == query.organ else organs[organ])
        likeliest = chances.argsort(descending=True, stable=True)[:_CANDIDATES].tolist()
        return Prediction([Candidate(texts[self.codebooks[organ][n].report], float(chances[n])) for n in likeliest])

    def _loss(self, tiles: Tiles, reports: Sequence[Report]) -> Tensor:
        loss = self.router.classes.loss(self.router(tiles), reports)
        for organ, expert in self.by_organ.items():
            if cases := [case for case, report in enumerate(reports) if report.organ == organ]:
                own = expert.classes.loss(expert([source[cases] for source in tiles]), [reports[n] for n in cases])
                loss = loss + own * len(cases) / len(reports)
        return loss


def _reworded(setup: NetworkSetup, files: LanguageModelFiles, data: TrainingData) -> Iterator[ReportClass]:
    """Tune the language model to turn each code's labels into its report, and give what it then writes."""
    tokenizer = SubwordTokenizer(files.tokenizer())
    decoder = BigramDecoder(setup.entries, tokenizer)
    language_model = FrozenLanguageModel(files.network(setup.device), decoder.pieces, _RANK)
    labels = {entry.report: torch.tensor(tokenizer.encode_text(_labels(entry.report))) for entry in setup.entries}
    longest = max(map(len, labels.values()))

    def prompts(reports: Sequence[Report]) -> Tensor:
        embedded = (language_model.embed(labels[report].to(setup.device)) for report in reports)
        return language_model.context(torch.stack([functional.pad(p, (0, 0, longest - len(p), 0)) for p in embedded]))

    def loss(reports: Sequence[Report]) -> Tensor:
        return decoder.loss(language_model, prompts(reports), reports)

    codes = replace(data, examples=list({example.report: example for example in data.examples}.values()))
    optimise(
        language_model,
        lambda batch, _: loss([example.report for example in batch]),
        codes,
        _WORDING.schedule(codes, setup),
    )
    for entry in track(setup.entries, "Wording the codebooks", len(setup.entries)):
        with torch.no_grad():
            written = next((c.report for c in decoder.search(language_model, prompts([entry.report]))), "")
        yield entry.model_copy(
            update={"text": written if isinstance(written, str) else render(written, setup.vocabulary)}
        )


def _labels(report: Report) -> str:
    labels: list[object] = [report.organ, report.procedure]
    for finding in report.findings:
        labels += [finding.term, *(value for _, value in finding.attributes), *finding.accompanied_by, finding.favored]
    labels += [value for _, value in report.notes]
    return ", ".join(" ".join(x) if isinstance(x, tuple) else str(x) for x in labels if x is not None)
