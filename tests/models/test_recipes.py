"""One contract for every recipe, and what is particular to some.

Language models are tiny, random and built here, except where what they know is the point.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

import slidescribe
from slidescribe.errors import SlidescribeError
from slidescribe.features.bag import Bag
from slidescribe.features.discovery import find_inputs
from slidescribe.models.dataset import prepare, read_bags
from slidescribe.models.drafting import draft_cases
from slidescribe.models.nn.decoding import NgramDecoder
from slidescribe.models.nn.heads import ReportClass
from slidescribe.models.nn.language_model import FrozenLanguageModel, LanguageModelFiles
from slidescribe.models.nn.search import END, likeliest_first
from slidescribe.models.nn.tokenizers import WordTokenizer
from slidescribe.models.recipe import Query, TrainingData
from slidescribe.models.reg2025 import adct, base, imagine, medinsight, vqa
from slidescribe.models.reg2025.pathomozhi import _Flamingo
from slidescribe.models.reg2025.report_tree import ReportTree
from slidescribe.models.registry import RECIPES, TrainSettings
from slidescribe.models.storage import load_model
from slidescribe.models.tile_store import TileStore
from slidescribe.models.training import train_model
from slidescribe.models.uncertainty.drafts import DraftBuilder
from slidescribe.models.uncertainty.logistic import Claim
from slidescribe.reports.parsing import parse
from slidescribe.reports.rules import derive
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.workflows.steps.cohorts import reported_cohort
from slidescribe.workflows.steps.gathering import gather
from slidescribe.workflows.steps.tables import Tables

REPORTS = [
    "Lung, biopsy;\n  Small cell carcinoma",
    "Lung, biopsy;\n  No tumor present",
    "Prostate, biopsy;\n  Acinar adenocarcinoma, Gleason's score 7 (3+4), grade group 2",
    "Stomach, endoscopic biopsy;\n  1. Tubular adenoma with low grade dysplasia\n  2. Chronic gastritis",
]
TRAINING_CASES, TEST_CASES = 60, 8
STRAY_NAME, STRAY_NUMBER, OWNER = "Zwicknagl", "86753094", "home-of-quennell"
PLANTED = [
    "Patient: {name}  MRN: {number}\n{organ}, {rest}",
    "{organ}, {rest}\nSigned by Dr {name}, {number}",
    "{organ}, {rest}\nCOMMENT: Discussed with {name} on {number}.",
    "{organ}, {rest}\nADDENDUM: Reviewed by {name}, record {number}.",
    "{organ}, {rest}\n{name} {number}",
    "{name} {number}\n{organ}, {rest}",
    "{organ}, {rest} ({name} {number})",
    "{organ}, {name} {number}, {rest}",
]
"""Every report has the name and the number, in one of these places."""
VOCABULARY = load_vocabulary()
MINILM, FLAN_T5 = "sentence-transformers/all-MiniLM-L6-v2", "google/flan-t5-small"

_LAYERS = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
_LAYERS["initializer_range"] = 0.15
_QWEN = {**_LAYERS, "num_key_value_heads": 2, "head_dim": 16}
_BART_SIDE = {"layers": 1, "ffn_dim": 32, "attention_heads": 2}
_BART = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in _BART_SIDE.items()}
ARCHITECTURES = {
    "adct": ("T5ForConditionalGeneration", {"d_model": 32, "d_ff": 32, "d_kv": 8, "num_layers": 1, "num_heads": 4}),
    "imagine": ("BertModel", _LAYERS),
    "medinsight": ("BioGptForCausalLM", _LAYERS),
    "pathomozhi": ("BioGptForCausalLM", {**_LAYERS, "scale_embedding": False}),
    "rag": ("Qwen3ForCausalLM", _QWEN),
    "mpath": ("BartForConditionalGeneration", {"d_model": 32, "init_std": 0.1, **_BART}),
    "vqa": ("Qwen2ForCausalLM", {**_QWEN, "num_hidden_layers": 1}),
    "sentences": ("BertModel", _LAYERS),
}
"""Those of the teams' own models."""


def fields(text):
    return derive(parse(text, VOCABULARY).report, VOCABULARY)


def entries(*texts):
    return [ReportClass(report=fields(text), text=text, cases=len(texts) - n) for n, text in enumerate(texts)]


@pytest.fixture(scope="module")
def language_models(tmp_path_factory):
    folder = tmp_path_factory.mktemp(OWNER)
    pieces = ByteLevelBPETokenizer()
    texts = [" ".join(text.split()) for text in (*REPORTS, "Which organ is this? What does lung show besides none")]
    pieces.train_from_iterator(texts, min_frequency=1, special_tokens=["<pad>", "</s>"], show_progress=False)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, eos_token="</s>")
    tokenizer.chat_template = "{{ messages[0].content }}</s>"
    ids = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1, "decoder_start_token_id": 1}
    for name, (architecture, sizes) in ARCHITECTURES.items():
        torch.manual_seed(0)
        kind = getattr(transformers, architecture)
        kind(kind.config_class(vocab_size=len(tokenizer) + 8, **ids, **sizes)).save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(medinsight, "SENTENCE_MODEL", str(folder / "sentences"))
        yield folder


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Tiles with no coordinates show the organ. Only a second, slide-level source tells the two lung reports apart."""
    folder, rng, rows = tmp_path_factory.mktemp("cohort"), np.random.default_rng(0), []
    for number in range(TRAINING_CASES + TEST_CASES):
        kind = number % len(REPORTS)
        tiles, slide = rng.normal(size=(rng.integers(3, 9), 12)), rng.normal(size=(1, 8))
        tiles[:, 3 * max(kind, 1) :][:, :3] += 6
        slide[:, 2 * kind :][:, :2] += 8
        for source, features in (("tiles", tiles), ("slide", slide)):
            (folder / source).mkdir(exist_ok=True)
            with h5py.File(folder / source / f"case{number:02}.h5", "w") as file:
                file["features"] = features.astype("f4")
        organ, rest = REPORTS[kind].split(", ", 1)
        place = PLANTED[number // len(REPORTS) % len(PLANTED)]
        text = place.format(organ=organ, rest=rest, name=STRAY_NAME, number=STRAY_NUMBER)
        rows.append({"id": f"case{number:02}", "report": text})
    (folder / "reports.json").write_text(json.dumps(rows))
    found = find_inputs(folder / "tiles", {"prism": folder / "slide"})
    cases = reported_cohort(found, folder / "reports.json", Tables()).reported
    usable = gather(cases, found, folder, {}).usable
    return usable[:TRAINING_CASES], usable[TRAINING_CASES:]


@pytest.fixture(scope="module")
def data(cohort):
    dataset = prepare(cohort[0], VOCABULARY)
    return TrainingData(dataset.examples, TileStore(), dataset.vocabulary, seed=0)


def query(bags):
    return Query({source: bags.bag(source) for source in bags.files})


def test_the_name_comes_to_training_in_each_of_its_places(data):
    """Beside a benign diagnosis an unknown word may hold a case back, which would prove nothing of the models."""
    numbers = [int(example.bags.case.id.removeprefix("case")) for example in data.examples]
    assert {number // len(REPORTS) % len(PLANTED) for number in numbers} == set(range(len(PLANTED)))


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_learns_saves_loads_and_drafts_the_same(
    name, cohort, language_models, tmp_path, monkeypatch, per_case_tensors
):
    monkeypatch.setitem(RECIPES._built_in, name, replace(RECIPES[name], members=1))
    own_copy = RECIPES[name].language_model and shutil.copytree(language_models / name, tmp_path / OWNER)
    training, test = cohort
    model = train_model(training, VOCABULARY, TrainSettings(name, language_model=own_copy and str(own_copy))).model
    drafts = [draft for draft, _ in draft_cases(model, test)]

    guesses, truths = [draft.fields for draft in drafts], [fields(REPORTS[n % len(REPORTS)]) for n in range(TEST_CASES)]
    assert guesses == (guesses[:1] * TEST_CASES if name == "constant" else truths)

    model.save(tmp_path / "model")
    if own_copy:
        shutil.rmtree(own_copy)
    loaded = load_model(tmp_path / "model")
    assert [draft for draft, _ in draft_cases(loaded, test[::-1])] == drafts[::-1]
    secrets = [word.lower().encode() for word in (STRAY_NAME, STRAY_NUMBER, OWNER)]
    assert not [word for word in secrets for draft in drafts if word in draft.model_dump_json().lower().encode()]
    for file in filter(lambda path: path.is_file(), (tmp_path / "model").rglob("*")):
        assert file.suffix in (".json", ".safetensors", ".md", ".jinja"), file
        assert not [word for word in (*secrets, b"case0") if word in file.read_bytes().lower()]

    for tiles in (1, 1500):
        bags = read_bags(test[0], model.kinds)
        bags["main"] = Bag(np.resize(bags["main"].features, (tiles, 12)), np.zeros(tiles, np.int32))
        with torch.inference_mode():
            saved, again = (m.members[0].predict(Query(bags)) for m in (model, loaded))
            assert saved.candidates == again.candidates
            assert 0 < sum(candidate.probability for candidate in saved.candidates) <= 1 + 1e-5
            assert not saved.support or saved.support("Lung", "small cell carcinoma").shape == (tiles,)

    shared = b"".join(path.read_bytes() for path in (tmp_path / "model").rglob("*") if path.is_file())
    vectors = [*model.neighbours.points, *(bags.bag().features.mean(axis=0) for bags in training)]
    vectors += list(model.members[0].neighbours.points.numpy()) if name in ("rag", "nearest-neighbour") else []
    assert not [vector for vector in vectors if vector.tobytes() in shared]
    assert not [bags for bags in training if bags.files["main"][0].identity[:16].encode() in shared]
    assert not per_case_tensors(tmp_path / "model")
    assert all(draft.trained_on and draft.similar_cases for draft, _ in draft_cases(loaded, training[:2]))

    shutil.rmtree(tmp_path / "model-private")
    if name in ("rag", "nearest-neighbour"):
        with pytest.raises(SlidescribeError, match=r"looks up its training cases.*model-private"):
            load_model(tmp_path / "model")
    else:
        alone = [draft for draft, _ in draft_cases(load_model(tmp_path / "model"), test[:4])]
        assert alone == [draft.model_copy(update={"similar_cases": ()}) for draft in drafts[:4]]


@pytest.mark.parametrize("name", RECIPES)
def test_on_a_gpu_a_seed_repeats_and_the_model_drafts_on_a_cpu(
    name, gpu, cohort, language_models, tmp_path, monkeypatch
):
    monkeypatch.setitem(RECIPES._built_in, name, replace(RECIPES[name], members=1))
    language_model = RECIPES[name].language_model and str(language_models / name)
    (training, test), weights = cohort, []
    for folder in (tmp_path / "first", tmp_path / "second"):
        model = train_model(training, VOCABULARY, TrainSettings(name, device=gpu, language_model=language_model)).model
        model.save(folder)
        weights.append({file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.safetensors")})

    truths = [fields(bags.case.report) for bags in test]
    for drafting in (model, load_model(folder, gpu), load_model(folder, "cpu")):
        guesses = [draft.fields for draft, _ in draft_cases(drafting, test)]
        assert guesses == (guesses[:1] * TEST_CASES if name == "constant" else truths)
    assert [file for file, content in weights[0].items() if content != weights[1][file]] == []
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize("name", ["icgi", "tree-of-experts", "adct", "rag", "vqa"])
def test_a_cohort_with_one_report_leaves_nothing_to_choose(name, cohort, data, language_models):
    language_model = str(language_models / name) if name == "vqa" else None
    alike = replace(data, examples=data.examples[1:6:4], language_model=language_model)
    with torch.enable_grad():
        recipe = RECIPES[name].load().fit(alike)
    with torch.inference_mode():
        [candidate] = recipe.predict(query(cohort[1][0])).candidates
    assert candidate.report in (fields(REPORTS[1]), REPORTS[1])
    assert candidate.probability == pytest.approx(1)


def test_adct_keeps_a_source_named_after_an_organ_for_that_organ(cohort, data):
    def renamed(by_source):
        return {"lung" if source == "prism" else source: value for source, value in by_source.items()}

    examples = [
        replace(
            e,
            bags=replace(e.bags, files=renamed(e.bags.files)),
            mean_tile=renamed(e.mean_tile),
            tile_counts=renamed(e.tile_counts),
        )
        for e in data.examples
    ]
    torch.manual_seed(0)
    recipe = RECIPES["adct"].load().fit(replace(data, examples=examples))
    cancer, benign, prostate, _ = (renamed(query(bags).bags) for bags in cohort[1][:4])
    with torch.inference_mode():
        assert recipe.predict(Query(cancer | {"lung": benign["lung"]})).candidates[0].report == REPORTS[1]
        assert recipe.predict(Query(prostate | {"lung": benign["lung"]})) == recipe.predict(Query(prostate))


@pytest.mark.parametrize(
    ("name", "language_model", "cure"),
    [
        ("pathomozhi", "adct", "decoder alone"),
        ("medinsight", "adct", "decoder alone"),
        ("imagine", "adct", "Give an encoder"),
        ("mpath", "sentences", "no weights for writing"),
        ("vqa", "", "whole"),
    ],
)
def test_the_wrong_kind_of_language_model_is_refused(name, language_model, cure, data, language_models):
    with pytest.raises(SlidescribeError, match=cure):
        RECIPES[name].load().fit(replace(data, language_model=str(language_models / language_model)))


@pytest.mark.parametrize("language_model", ["pathomozhi", "rag"])
def test_new_cross_attention_leaves_a_language_model_as_it_was(language_model, language_models):
    pretrained, tokens = (
        LanguageModelFiles.named(str(language_models / language_model)),
        torch.tensor([[0, 2, 1], [0, 3, 0]]),
    )
    whole, split = (FrozenLanguageModel(pretrained.network("cpu"), [5, 6, 7]) for _ in range(2))
    split.load_state_dict(whole.state_dict())
    expected, found = whole(torch.zeros(2, 0, 32), tokens), _Flamingo(split, 8)(torch.randn(2, 4, 8), tokens)
    torch.testing.assert_close(found[0], expected[0])
    torch.testing.assert_close(found[1, :2], expected[1, :2])


def test_a_language_model_of_pickles_is_kept_as_safetensors(language_models, tmp_path):
    folder = shutil.copytree(language_models / "pathomozhi", tmp_path / "pickled")
    weights = LanguageModelFiles.named(str(folder)).network("cpu").state_dict()
    torch.save(weights, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    LanguageModelFiles.named(str(folder)).keep_in(tmp_path)

    kept = LanguageModelFiles.kept_in(tmp_path)
    assert not list(kept.folder.glob("*.bin"))
    torch.testing.assert_close(kept.network("cpu").state_dict(), weights)


def test_language_models_default_to_the_teams_and_none_is_only_for_those_that_can_do_without():
    assert RECIPES["mpath"].language_model_for(None) == "GanjinZero/biobart-base"
    assert RECIPES["rag"].language_model_for("None") is None
    with pytest.raises(SlidescribeError, match="needs a language model"):
        RECIPES["vqa"].language_model_for("none")
    with pytest.raises(SlidescribeError, match="uses no language model"):
        RECIPES["icgi"].language_model_for("gpt2")


def test_the_beam_finds_what_a_greedy_search_misses():
    chances = {(): [0, 0.6, 0.4], (1,): [0.4, 0.3, 0.3], (2,): [0.9, 0.1, 0]}
    found = dict(likeliest_first(lambda start: np.array(chances.get(start, [1.0])), beam_width=3))
    assert list(found)[:2] == [(2,), (1,)]
    assert found[2,] == pytest.approx(0.36)


@pytest.mark.parametrize("seed", range(20))
def test_with_a_width_the_search_finds_what_a_beam_does_level_by_level(seed):
    def chances(start):
        return np.random.default_rng([seed, *start]).dirichlet([0.4] * 5) if len(start) < 6 else np.ones(1)

    beam, ended = [(1.0, ())], {}
    while beam:
        options = [(p * chances(s)[t], (*s, t)) for p, s in beam for t in np.argsort(-chances(s))[:3]]
        least = 0.05 * max([max(options)[0], *ended.values()])
        ended |= {s[:-1]: p for p, s in options if s[-1] == END and p > least}
        beam = sorted(((p, s) for p, s in options if s[-1] != END and p > least), reverse=True)[:3]
    assert list(likeliest_first(chances, beam_width=3)) == sorted(ended.items(), key=lambda item: -item[1])


def test_the_ngram_mask_allows_new_reports_but_no_new_phrase():
    texts = ["Lung, core biopsy;\n  Adenocarcinoma", "Colon, core biopsy;\n  Tubular adenoma"]
    decoder = NgramDecoder(entries(*texts), WordTokenizer())
    with torch.inference_mode():
        found = decoder.search(lambda _, tokens: torch.zeros(*tokens.shape, decoder.size), torch.zeros(1, 1), width=8)
    crossed = {"Colon, core biopsy;\n  Adenocarcinoma", "Lung, core biopsy;\n  Tubular adenoma"}
    assert {candidate.report for candidate in found} == {*map(fields, texts), *crossed}


def test_guessing_the_rest_of_a_text_saves_passes_and_changes_no_result(monkeypatch):
    recipe, passes = untrained("mi-gen"), []
    optimiser, reports = torch.optim.Adam(recipe.parameters(), 0.01), list(map(fields, REPORTS))
    for _ in range(30):
        optimiser.zero_grad()
        recipe.decoder.loss(recipe.write, recipe.encode(some_tiles()).expand(4, -1, -1), reports).backward()
        optimiser.step()
    recipe.write.register_forward_hook(lambda *_: passes.append(1))

    @torch.inference_mode()
    def search():
        passes.clear()
        return {c.report: c.probability for c in recipe.decoder.search(recipe.write, recipe.encode(some_tiles()))}, len(
            passes
        )

    found, few = search()
    monkeypatch.setattr(recipe.decoder, "guess", lambda start: start)
    expected, many = search()
    assert found == pytest.approx(expected, abs=1e-5)
    assert 3 * few < many


def test_a_path_through_the_tree_can_make_a_report_that_training_never_had():
    gleason = "Prostate, biopsy;\n  Acinar adenocarcinoma, Gleason's score {}, grade group {}".format
    tree = ReportTree(entries(gleason("7 (3+4)", 2), gleason("7 (4+3)", 3)), VOCABULARY)
    assert derive(tree.walk(lambda node: node.options.index(4)), VOCABULARY) == fields(gleason("8 (4+4)", 4))


@pytest.mark.parametrize("name", ["imagine", "medinsight", "pathomozhi", "rag", "vqa"])
def test_a_released_model_drafts_with_the_network_that_it_was_trained_with(name, tmp_path, monkeypatch):
    stored = Path(__file__).parent / "format_1" / "designs"
    model = shutil.copytree(stored / name, tmp_path / "model")
    chances, build = {}, DraftBuilder.draft

    def as_released(builder, id, raw, *others):
        """The stored figures were not yet bounded by the probability of cancer, so they are worked out as they were."""
        own, *rest = sorted(raw.outlines.values(), reverse=True)
        whole = builder.calibration.trust.probability(Claim(own, raw.likeliest.organ, raw.novelty))
        chances[id] = [whole, *(min(whole, (1 - whole) * one / max(1 - own, sum(rest))) for one in rest)]
        return build(builder, id, raw, *others)

    monkeypatch.setattr(DraftBuilder, "draft", as_released)
    drafts = slidescribe.report(stored / "features", model)
    for draft, old in zip(drafts, json.loads((stored / "drafts.json").read_bytes())[name], strict=True):
        assert (draft.status, draft.best_guess) == (old["status"], old["best_guess"])
        before = [old["confidence"], *(one["probability"] for one in old["alternatives"])]
        assert chances[draft.id][: len(before)] == pytest.approx(before, abs=0.002)
    assert slidescribe.strip(model).changed
    assert slidescribe.report(stored / "features", model) == drafts


# Each of the following fails when its team's own idea is taken out of the recipe.


def untrained(name, language_model=None, texts=REPORTS):
    """On one source of 12 features."""
    recipe, files = RECIPES[name].load(), language_model and LanguageModelFiles.named(str(language_model))
    config = base.NetworkConfig(
        widths={"main": 12}, tile_counts={"main": 9}, entries=entries(*texts), design=recipe.DESIGN
    )
    torch.manual_seed(0)
    return recipe(base.NetworkSetup(config, VOCABULARY, "cpu", files)).eval()


def some_tiles():
    return [torch.randn(1, 9, 12, generator=torch.Generator().manual_seed(0))]


def logits_of(recipe, tiles=None):
    return recipe.write(recipe.encode(tiles or some_tiles()), torch.tensor([[END, 1, 2, 3]]))


def depends_on(output, *parameters):
    gradients = torch.autograd.grad(output.square().sum(), parameters, materialize_grads=True)
    return [bool(gradient.any()) for gradient in gradients]


def test_imagines_concepts_are_what_a_text_encoder_makes_of_their_descriptions(monkeypatch):
    terms = ["Small cell carcinoma", "Carcinoid tumor", "Chronic inflammation", "Chronic granulomatous inflammation"]
    texts = [f"Lung, biopsy; {term}" for term in terms]
    concepts = untrained("imagine", MINILM, texts).priors.text[1:]
    assert (concepts @ concepts.T).fill_diagonal_(-1).argmax(dim=1).tolist() == [1, 0, 3, 2]
    assert "nuclear molding" in imagine.concept_prompts("Lung", "small cell carcinoma", VOCABULARY)[1]
    assert imagine._morphology().keys() <= VOCABULARY.terms.keys()
    monkeypatch.setattr(imagine, "_morphology", dict)
    assert not torch.allclose(untrained("imagine", MINILM, texts).priors.text[1:], concepts)


def test_imagine_aligns_slides_with_concepts_that_stay_fixed_and_guide_the_text(data, cohort, language_models):
    recipe = RECIPES["imagine"].load().fit(replace(data, language_model=str(language_models / "imagine")))
    files = LanguageModelFiles.named(str(language_models / "imagine"))
    torch.testing.assert_close(recipe.priors.text, imagine._embedded_concepts(recipe.setup, files))
    organs, diagnoses = recipe.priors.classes
    for bags, text in zip(cohort[1], REPORTS, strict=False):
        tiles = recipe.tiles_of(query(bags))
        nearest = (recipe.priors.aggregate(tiles)[0, 0] @ recipe.priors.text[len(organs) :].T).argmax()
        assert diagnoses.values[nearest] == (fields(text).organ, fields(text).findings[0].term)
    recipe.priors.text.requires_grad_()
    assert depends_on(logits_of(recipe, tiles), recipe.priors.text) == [True]


def test_imagine_drafts_what_most_of_three_perturbed_runs_write(monkeypatch):
    recipe, (cancer, benign, *_), contexts = untrained("imagine"), map(fields, REPORTS), []
    runs = iter([(0.99, 0.01), (0.45, 0.55), (0.45, 0.55)])

    def search(_, context):
        contexts.append(context)
        return sorted(map(slidescribe.Candidate, (cancer, benign), next(runs)), key=lambda one: -one.probability)

    monkeypatch.setattr(recipe.decoder, "search", search)
    with torch.inference_mode():
        drafted = recipe.predict(Query({"main": Bag(np.ones((9, 12), "f4"), np.zeros(9, np.int32))}))
    assert len({context.numpy().tobytes() for context in contexts}) == 3
    assert max(drafted.candidates, key=lambda one: one.probability).report == benign


def test_rags_language_model_writes_what_most_of_the_retrieved_reports_say(monkeypatch):
    recipe, (cancer, benign, prostate, _) = untrained("rag", FLAN_T5), map(fields, REPORTS)
    monkeypatch.setattr(recipe, "_elected", None)
    for most, few in ((cancer, benign), (benign, cancer), (prostate, cancer)):
        monkeypatch.setattr(recipe, "retrieve", lambda _, most=most, few=few: [most, most, few, *[most] * 5])
        with torch.inference_mode():
            assert recipe.predict(Query({})).candidates[0].report == most


@pytest.mark.parametrize("language_model", ["rag", "medinsight"])
def test_rags_decoder_reads_every_retrieved_report_and_chooses_by_its_own_lights(language_model, language_models):
    writer, (cancer, benign, *_) = untrained("rag", language_models / language_model).writer, map(fields, REPORTS)
    prompt = writer.prompt([cancer, benign, benign])
    assert writer.tokenizer.decode(prompt).count("Lung, biopsy; No tumor present\n") == 2
    shared = writer.tokenizer.encode_text("Lung, biopsy;")
    choices = [writer.tokenizer.encode_text(text)[len(shared)] for text in REPORTS[:2]]
    with torch.inference_mode():
        written = {candidate.report: candidate.probability for candidate in writer.write([cancer, benign, benign])}
        expected = writer.network(torch.tensor([[*prompt, *shared]])).logits[0, -1, choices].softmax(dim=0)
    assert [written[cancer], written[benign]] == pytest.approx(expected.tolist(), abs=1e-4)
    assert len(writer.prompt([cancer] * 200)) < writer.network.config.max_position_embeddings


def test_rag_retrieves_up_to_the_gap_in_similarity(data, cohort):
    few = [example for example in data.examples if example.report == fields(REPORTS[2])][:7]
    others = [example for example in data.examples if example.report != fields(REPORTS[2])]
    torch.manual_seed(0)
    recipe = RECIPES["rag"].load().fit(replace(data, examples=others + few))
    with torch.inference_mode():
        assert recipe.retrieve(query(cohort[1][2])) == [fields(REPORTS[2])] * 7


def test_vqa_aligns_on_questions_then_tunes_on_reports_and_drafts_by_asking(data, cohort, language_models, monkeypatch):
    prompts, stages, context, fit_stage = [], [], vqa.Vqa._context, vqa.Vqa.fit_stage

    def asking(self, seen, texts):
        prompts.extend(texts)
        return context(self, seen, texts)

    def noting(self, *stage):
        fit_stage(self, *stage)
        is_tuned = any(adapter.up.weight.any() for adapter in self.write.adapters)
        stages.append(("Which organ is this?" in prompts, vqa.INSTRUCTION in prompts, is_tuned))
        prompts.clear()

    monkeypatch.setattr(vqa.Vqa, "_context", asking)
    monkeypatch.setattr(vqa.Vqa, "fit_stage", noting)
    torch.manual_seed(0)
    recipe = vqa.Vqa.fit(replace(data, language_model=str(language_models / "vqa")))
    assert stages[1:] == [(True, False, False), (True, True, True)]
    with torch.inference_mode():
        assert recipe.predict(query(cohort[1][0])).candidates[0].report == fields(REPORTS[0])
        assert prompts[:2] == ["Which organ is this?", "What does this lung show?"]
        seen = recipe._seen(recipe.tiles_of(query(cohort[1][0])))
        assert not torch.allclose(
            *recipe.write(context(recipe, seen.repeat(2, 1, 1), prompts[:2]), torch.tensor([[END]] * 2))
        )


def test_medinsights_decoder_reads_the_text_through_the_language_model(language_models):
    recipe = untrained("medinsight", language_models / "medinsight")
    before = logits_of(recipe)
    recipe.write._frozen[0].layers[0].fc2.weight.mul_(2)
    recipe.write._read.cache_clear()
    assert len(recipe.write.blocks) == 6
    assert not torch.allclose(logits_of(recipe), before)
    padded = recipe.write(recipe.encode(some_tiles()), torch.tensor([[END, 1, END, END]]))
    torch.testing.assert_close(padded[:, :2], logits_of(recipe)[:, :2])


def test_medinsight_turns_a_near_miss_into_a_training_report_and_leaves_other_text(language_models, monkeypatch):
    monkeypatch.setattr(medinsight, "SENTENCE_MODEL", MINILM)
    recipe, far = untrained("medinsight", language_models / "medinsight"), "Breast, core biopsy; Fibroadenoma"
    written = [slidescribe.Candidate(text, 0.5) for text in ("Lung, biopsy; Small cell cell carcinoma", far)]
    monkeypatch.setattr(recipe.decoder, "search", lambda *_: written)
    drafted = recipe.predict(Query({"main": Bag(np.zeros((2, 12), "f4"), np.zeros(2, np.int32))}))
    assert [candidate.report for candidate in drafted.candidates] == [fields(REPORTS[0]), far]


def test_pathomozhi_lets_up_to_128_tiles_into_every_block_of_a_frozen_model(language_models):
    recipe, seen = untrained("pathomozhi", language_models / "pathomozhi"), []
    network = recipe.write.language_model.network
    assert not any(parameter.requires_grad for parameter in network.base_model.parameters())
    reached = depends_on(logits_of(recipe), *(gate.attend.out.weight for gate in recipe.write.gates))
    assert reached == [True] * network.config.num_hidden_layers
    for gate in recipe.write.gates:
        torch.nn.init.normal_(gate.attend.out.weight)
    assert depends_on(logits_of(recipe), *(gate.gates for gate in recipe.write.gates)) == reached
    recipe.project.register_forward_pre_hook(lambda _, given: seen.append(given[0][0].shape[1]))
    with torch.inference_mode():
        recipe.predict(Query({"main": Bag(np.ones((500, 12), "f4"), np.zeros(500, np.int32))}))
    assert seen == [128]


def test_icgi_takes_its_tags_from_classifiers_and_writes_no_unseen_phrase():
    recipe = untrained("icgi")
    assert recipe.encode(some_tiles()).shape[1] == 8
    tagged = depends_on(logits_of(recipe)[:, :2], recipe.write.classifiers.weight, recipe.write.decoder.words)
    assert tagged == [True, False]
    with torch.inference_mode():
        written = recipe.decoder.search(recipe.write, recipe.encode(some_tiles()), width=8)
    assert {candidate.report for candidate in written} <= set(map(fields, REPORTS))


def test_the_experts_of_the_tree_learn_from_noisy_mixtures_of_the_cases_that_reach_them():
    recipe, seen = untrained("tree-of-experts"), []
    [lung] = [node for node in recipe.tree.nodes if "no tumor present" in node.options]
    recipe.experts[lung.number].register_forward_pre_hook(lambda _, given: seen.extend(given[0]))
    recipe._loss(
        [torch.tensor([0.0, 100, -1000] * 30)[:, None, None].repeat(1, 1, 12)], list(map(fields, REPORTS[:3])) * 30
    )
    assert len(seen) == 60
    assert any(20 < case.mean() < 80 for case in seen)
    assert all(case.mean() > -5 and case.std() > 0.1 for case in seen)


def test_adcts_words_are_its_language_models(data, cohort, language_models, monkeypatch):
    """The contract test shows that a tuned one words them well."""
    monkeypatch.setattr(adct, "optimise", lambda *_: None)
    monkeypatch.setattr(adct.BigramDecoder, "search", lambda *_: [slidescribe.Candidate("Its own words", 1)])
    recipe = adct.Adct.fit(replace(data, language_model=str(language_models / "adct")))
    with torch.inference_mode():
        assert recipe.predict(query(cohort[1][0])).candidates[0].report == "Its own words"


def test_histgen_pools_regions_that_see_each_other_and_shares_a_memory_with_the_words():
    recipe, [tiles] = untrained("histgen"), some_tiles()
    regions, memory = recipe.encode([tiles.requires_grad_()]), recipe.write.enrich.memory
    assert regions.shape[1] == 3
    assert torch.autograd.grad(regions[0, 0, 0], tiles, retain_graph=True)[0][0, -1].any()
    assert (
        depends_on(regions, memory)
        == depends_on(recipe.write(regions.detach(), torch.tensor([[END]])), memory)
        == [True]
    )


def test_mi_gen_knows_where_tiles_lie_through_its_position_aware_modules_alone():
    recipe, flipped = untrained("mi-gen"), [some_tiles()[0].flip(1)]
    torch.testing.assert_close(logits_of(recipe, flipped), logits_of(recipe))
    for kernel in recipe.encoder[1].positions.parameters():
        torch.nn.init.normal_(kernel)
    assert not torch.allclose(logits_of(recipe, flipped), logits_of(recipe), atol=1e-3)


def test_mpath_trains_a_prefix_and_three_auxiliary_heads_together(language_models):
    recipe = untrained("mpath", language_models / "mpath")
    learned = recipe.prefix.project.weight, *(head[-1].weight for head in recipe.auxiliary.heads)
    assert depends_on(recipe._loss(some_tiles(), [fields(REPORTS[0])]), *learned) == [True] * 4
    assert not any(parameter.requires_grad for parameter in recipe.write.network.base_model.parameters())
