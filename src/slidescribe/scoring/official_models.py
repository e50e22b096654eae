"""Loading and running the models behind KEY and EMB. spaCy and PyTorch are imported only on use."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from slidescribe.errors import SlidescribeError
from slidescribe.hub import fetch_model
from slidescribe.progress import stage, track
from slidescribe.scoring.official import EMBEDDING_MODEL, ENTITY_MODEL, OfficialModels, emb_score, key_score

if TYPE_CHECKING:
    import torch

ENTITY_MODEL_VERSION = "0.5.4"
ENTITY_MODEL_URL = (
    f"https://s3-us-west-2.amazonaws.com/ai2-s2-scispacy/releases/v{ENTITY_MODEL_VERSION}/"
    f"{ENTITY_MODEL}-{ENTITY_MODEL_VERSION}.tar.gz"
)
MIN_ENTITY_CHARACTERS = 3
MAX_TOKENS = 512

_EMBEDDING_MODEL_SHAPE = {"model_type": "llama", "hidden_size": 4096, "num_hidden_layers": 32}
_TOKENS_PER_BATCH = 2048
_GPU_ROOM_PER_WEIGHT_BYTE = 1.2
_QUOTED_BOOLEANS = {"True": True, "False": False}

log = logging.getLogger(__name__)


class EntityFinder:
    def __init__(self, name: str) -> None:
        folder = _pipeline_folder(name)
        import spacy

        try:
            settings = spacy.util.load_config(folder / "config.cfg", interpolate=True)
            self._pipeline = spacy.load(folder, config=dict(_unquoted_booleans(settings["components"], "components")))
        except (OSError, ValueError, KeyError) as error:
            raise _cannot_load(name, error) from error
        meta = self._pipeline.meta
        identity = f"{meta['lang']}_{meta['name']}-{meta['version']}"
        self.is_official = identity == f"{ENTITY_MODEL}-{ENTITY_MODEL_VERSION}"
        self.signature = identity if self.is_official else f"{identity}@{_folder_digest(folder)}"

    def entities(self, texts: Sequence[str]) -> list[frozenset[str]]:
        return [
            frozenset(entity.text.lower() for entity in document.ents if len(entity.text) >= MIN_ENTITY_CHARACTERS)
            for document in track(self._pipeline.pipe(texts), "Finding entities", len(texts))
        ]


def _pipeline_folder(name: str) -> Path:
    """Where config.cfg lies: in a saved pipeline, an installed package or its unpacked archive."""
    roots = [Path(name).expanduser()]
    if name.isidentifier() and (package := find_spec(name)):
        roots += map(Path, package.submodule_search_locations or ())
    configs = (config for root in roots for depth in ("", "*/", "*/*/") for config in root.glob(f"{depth}config.cfg"))
    config = next(configs, None)
    if config is None and name != ENTITY_MODEL:
        raise SlidescribeError(f"{name} is neither a spaCy model's folder nor an installed one. Check the name.")
    if config is None or find_spec("spacy") is None:
        raise SlidescribeError(
            f"The official score needs spaCy and scispaCy's {ENTITY_MODEL}. In Slidescribe's folder, run "
            f"`pip install '.[official]'` and `pip install --no-deps {ENTITY_MODEL_URL}` (packages of similar name "
            f"on PyPI are not AllenAI's). {EMBEDDING_MODEL} (16 GB) is then downloaded on first use."
        )
    return config.parent


def _unquoted_booleans(section: Mapping[str, Any], path: str) -> Iterator[tuple[str, bool]]:
    """scispaCy's models write "True" for true, in a variable, which spaCy 3.7 took and 3.8 refuses."""
    for name, value in section.items():
        if isinstance(value, Mapping):
            yield from _unquoted_booleans(value, f"{path}.{name}")
        elif isinstance(value, str) and value in _QUOTED_BOOLEANS:
            yield f"{path}.{name}", _QUOTED_BOOLEANS[value]


class TextEmbedder:
    def __init__(self, name: str, device: str | None) -> None:
        folder = fetch_model(name)
        from transformers import AutoModel, AutoTokenizer
        from transformers.utils import logging as transformers_logging

        transformers_logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        transformers_logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        try:
            with stage(f"Loading {name}"):
                self._tokenizer = AutoTokenizer.from_pretrained(folder.path, trust_remote_code=False)
                # The organisers computed in single precision, whatever the weights were stored in.
                model = AutoModel.from_pretrained(folder.path, trust_remote_code=False).float().eval()
        except (OSError, ValueError) as error:
            raise _cannot_load(name, error) from error
        if model.config.is_encoder_decoder:
            raise SlidescribeError(
                f"{name} is an encoder-decoder. Give an encoder or a decoder, such as BERT or Llama."
            )
        self._model = _to_device(model, device)
        title = name if folder.revision else folder.path.resolve().name
        self.is_official = title in (EMBEDDING_MODEL, EMBEDDING_MODEL.partition("/")[2]) and all(
            getattr(model.config, key, None) == value for key, value in _EMBEDDING_MODEL_SHAPE.items()
        )
        self.signature = f"{title}@{folder.revision[:8] if folder.revision else _folder_digest(folder.path)}"

    def embeddings(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Each text's mean last hidden state, at unit length. A text without tokens gets zeros."""
        import torch

        encoded = self._tokenizer(list(texts), truncation=True, max_length=MAX_TOKENS)["input_ids"]
        # Where the tokenizer drops letter case or spacing, texts that differ only in those are embedded once.
        rows = {ids: row for row, ids in enumerate(dict.fromkeys(map(tuple, encoded)))}
        tokens, embeddings = list(rows), np.zeros((len(rows), self._model.config.hidden_size), np.float32)
        with torch.inference_mode(), stage("Embedding reports", len(tokens)) as advance:
            for batch in _batches_of_equal_length(tokens):
                states = self._model(input_ids=torch.tensor([tokens[row] for row in batch], device=self._model.device))
                embeddings[batch] = torch.nn.functional.normalize(states.last_hidden_state.mean(dim=1)).cpu().numpy()
                advance(len(batch))
        return embeddings[[rows[tuple(ids)] for ids in encoded]]


class OfficialScorer:
    """Runs each distinct text through each model once, however many pairs and systems it occurs in."""

    def __init__(self, models: OfficialModels) -> None:
        # Entities first: to learn that their model is missing should not take a download of 16 GB.
        self._entity_finder = EntityFinder(models.entity_model)
        self._embedder = TextEmbedder(models.embedding_model, models.device)
        self._entities: dict[str, frozenset[str]] = {}
        self._embeddings: dict[str, NDArray[np.float32]] = {}

    @property
    def stand_in(self) -> bool:
        return not (self._entity_finder.is_official and self._embedder.is_official)

    @property
    def signature(self) -> str:
        models = "stand-ins" if self.stand_in else "official"
        return f"models:{models}|key:{self._entity_finder.signature}|emb:{self._embedder.signature}"

    def read(self, texts: Iterable[str]) -> None:
        """Texts that differ only in white space are distinct: a model may see line breaks."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._entities]:
            # JSON can hold half of a surrogate pair, which neither tokenizer takes.
            whole = [text.encode(errors="replace").decode() for text in new]
            self._embeddings.update(zip(new, self._embedder.embeddings(whole), strict=True))
            self._entities.update(zip(new, self._entity_finder.entities(whole), strict=True))

    def key(self, reference: str, prediction: str) -> float:
        return key_score(self._entities[reference], self._entities[prediction])

    def emb(self, reference: str, prediction: str) -> float:
        return emb_score(float(self._embeddings[reference] @ self._embeddings[prediction]))


def _batches_of_equal_length(tokens: Sequence[Sequence[int]]) -> Iterator[list[int]]:
    """These need no padding: no work is wasted, no mean is disturbed, and Llama has no padding token."""
    rows_by_length = defaultdict(list)
    for row, ids in enumerate(tokens):
        if ids:
            rows_by_length[len(ids)].append(row)
    for length, rows in rows_by_length.items():
        size = _TOKENS_PER_BATCH // length
        yield from (rows[start : start + size] for start in range(0, len(rows), size))


def _to_device(model: Any, device: str | None) -> Any:
    try:
        return model.to(device or _device_with_room(model))
    except (RuntimeError, AssertionError) as error:
        raise SlidescribeError(f"The device {device} cannot be used ({_first_line(error)}). Try cpu.") from error


def _device_with_room(model: "torch.nn.Module") -> str:
    import torch

    if not torch.cuda.is_available():
        return "cpu"
    needed_bytes = _GPU_ROOM_PER_WEIGHT_BYTE * sum(weights.nbytes for weights in model.parameters())
    if torch.cuda.mem_get_info()[0] >= needed_bytes:
        return "cuda"
    log.info("The GPU has under %.0f GB free, so reports are embedded on the CPU.", needed_bytes / 1e9)
    return "cpu"


def _folder_digest(folder: Path) -> str:
    """Tells one folder's model from another's by the start of each file: reading 16 GB would take too long."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not any(part.startswith(".") for part in path.relative_to(folder).parts):
            with path.open("rb") as file:
                digest.update(file.read(2**20))
    return digest.hexdigest()[:8]


def _cannot_load(name: str, error: Exception) -> SlidescribeError:
    return SlidescribeError(f"{name} cannot be loaded ({_first_line(error)}). Check that it is a whole model.")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
