"""The code behind KEY and EMB, on stand-ins: the challenge's own models take 17 GB."""

import json
import shutil

import pytest

import slidescribe
from slidescribe.errors import SlidescribeError
from slidescribe.hub import fetch_model
from slidescribe.scoring.official import emb_score, key_score
from slidescribe.scoring.official_models import EntityFinder, TextEmbedder

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PAIRS = [
    ("Lung, biopsy;\n  Adenocarcinoma", "lung, BIOPSY; Small cell carcinoma"),
    ("Colon, biopsy; Adenocarcinoma in a polyp", "Colon, biopsy; Adenocarcinoma in a polyp"),
    ("Lung, biopsy;\n  Adenocarcinoma", ""),
    ("Nipple; Eczema", "Nipple; Eczema"),
    ("Colon, biopsy; Polyp", "Polyp " * 600),
]
KEYS = [2 / 4, 1, 0, 0, 1 / 3]


@pytest.fixture(scope="module")
def ruler(tmp_path_factory):
    spacy = pytest.importorskip("spacy")
    pipeline, folder = spacy.blank("en"), tmp_path_factory.mktemp("ruler")
    words = ["lung", "colon", "biopsy", "adenocarcinoma", "carcinoma", "polyp", "in"]
    pipeline.add_pipe("entity_ruler").add_patterns([{"label": "E", "pattern": [{"LOWER": word}]} for word in words])
    pipeline.to_disk(folder)
    return folder


@pytest.fixture(scope="module")
def minilm():
    try:
        return fetch_model(MINILM).path
    except SlidescribeError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def llama(minilm, tmp_path_factory):
    """Like the challenge's model in all but size: a decoder stored in bfloat16, with no padding token."""
    import torch
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    folder, tokenizer = (
        tmp_path_factory.mktemp("models") / "Llama3-OpenBioLLM-8B",
        AutoTokenizer.from_pretrained(minilm),
    )
    tokenizer.pad_token = None
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    shape = LlamaConfig(
        vocab_size=len(tokenizer), hidden_size=32, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2
    )
    LlamaForCausalLM(shape).bfloat16().save_pretrained(folder)
    return folder


@pytest.fixture
def files(tmp_path):
    for side, name in enumerate(["reference.json", "prediction.json"]):
        (tmp_path / name).write_text(
            json.dumps([{"id": f"s{n}", "report": pair[side]} for n, pair in enumerate(PAIRS)])
        )
    return tmp_path / "reference.json", tmp_path / "prediction.json"


def cosines_one_text_at_a_time(folder):
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder).float()

    def embed(text):
        return model(**tokenizer(text, return_tensors="pt", truncation=True, max_length=512))[0].mean(1).detach()

    return [torch.cosine_similarity(*map(embed, pair)).item() for pair in PAIRS]


@pytest.mark.parametrize(("cosine", "expected"), [(1, 1), (0.75, 0.5), (0.51, 0.02), (0.5, 0.5), (-0.1, -0.1)])
def test_emb_stretches_only_high_cosines(cosine, expected):
    assert emb_score(cosine) == pytest.approx(expected)


def test_key_is_0_without_entities():
    assert key_score(frozenset(), frozenset()) == 0


@pytest.mark.parametrize("model", ["minilm", "llama"])
def test_batches_give_what_one_text_at_a_time_gives(request, files, ruler, model):
    folder = request.getfixturevalue(model)
    [scores] = slidescribe.score(*files, entity_model=str(ruler), embedding_model=str(folder), device="cpu")
    for case, key, cosine in zip(scores.per_case, KEYS, cosines_one_text_at_a_time(folder), strict=True):
        emb, overlap = emb_score(cosine), case.metrics["rouge"] + case.metrics["bleu"]
        assert case.metrics["stand_in_key"] == key
        assert case.metrics["stand_in_emb"] == pytest.approx(emb, abs=1e-5)
        assert case.metrics["stand_in_score"] == pytest.approx(0.15 * overlap + 0.4 * key + 0.3 * emb, abs=1e-5)


def test_each_distinct_text_is_embedded_once_for_all_systems(files, ruler, minilm, monkeypatch):
    embedded, embeddings = [], TextEmbedder.embeddings
    monkeypatch.setattr(
        TextEmbedder, "embeddings", lambda self, texts: embedded.extend(texts) or embeddings(self, texts)
    )
    slidescribe.score(files[0], files, entity_model=str(ruler), embedding_model=MINILM)
    assert sorted(embedded) == sorted({text for pair in PAIRS for text in pair})


def test_a_stand_in_is_never_the_reg_score_whatever_its_folder_is_called(files, ruler, llama, caplog):
    [scores] = slidescribe.score(*files, entity_model=str(ruler), embedding_model=str(llama))
    result = scores.as_json()
    assert (result["key"], result["emb"], result["ranking_score"], scores.ranking_score) == (None,) * 4
    assert "models:stand-ins|key:en_pipeline-0.0.0@" in result["signature"]
    assert "not the REG score" in caplog.text


def test_the_challenges_models_give_the_reg_score(files, ruler, llama, tmp_path, monkeypatch):
    meta = shutil.copytree(ruler, tmp_path / "unpacked" / "en_core_sci_lg" / "en_core_sci_lg-0.5.4") / "meta.json"
    meta.write_text(json.dumps(json.loads(meta.read_bytes()) | {"name": "core_sci_lg", "version": "0.5.4"}))
    monkeypatch.setattr("slidescribe.scoring.official_models._EMBEDDING_MODEL_SHAPE", {"hidden_size": 32})
    [scores] = slidescribe.score(*files, entity_model=str(tmp_path / "unpacked"), embedding_model=str(llama))
    result = scores.as_json()
    assert "models:official|key:en_core_sci_lg-0.5.4|emb:Llama3-OpenBioLLM-8B@" in result["signature"]
    assert result["key"] == pytest.approx(sum(KEYS) / len(KEYS))
    assert scores.ranking_score == pytest.approx(
        0.15 * (result["rouge"] + result["bleu"]) + 0.4 * result["key"] + 0.3 * result["emb"]
    )


@pytest.mark.parametrize("value", ['"False"', "${vars.overwrite}"])
def test_a_pipeline_with_scispacys_quoted_booleans_loads(value, ruler, tmp_path):
    config = shutil.copytree(ruler, tmp_path / "quoted") / "config.cfg"
    assert "overwrite_ents = false" in config.read_text()
    settings = config.read_text().replace("overwrite_ents = false", f"overwrite_ents = {value}")
    config.write_text(f'{settings}\n[vars]\noverwrite = "False"\n')
    assert EntityFinder(str(config.parent)).entities(["A polyp"]) == [{"polyp"}]


def test_a_folder_that_holds_no_model_is_named(ruler):
    with pytest.raises(SlidescribeError, match="cannot be loaded"):
        TextEmbedder(str(ruler), None)


def test_a_leaderboard_by_stand_ins_says_so_on_both_pages(files, ruler, minilm, tmp_path):
    (tmp_path / "challenge.toml").write_text(
        f"metric = 'official'\nentity_model = '{ruler}'\nembedding_model = '{MINILM}'\n"
        "phases.test = { weight = 1, reference = 'reference.json' }\nteams.A.test = 'prediction.json'"
    )
    board = slidescribe.leaderboard(tmp_path / "challenge.toml", tmp_path / "board")
    [scores] = slidescribe.score(*files, entity_model=str(ruler), embedding_model=MINILM)
    assert board.standings[0].final.value == pytest.approx(scores.means["stand_in_score"].value)
    pages = [page.read_text(encoding="utf-8") for page in (tmp_path / "board").rglob("*.html")]
    assert [("not REG scores" in page, "REG ranking score" in page) for page in pages] == [(True, False)] * 2
