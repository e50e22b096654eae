"""Store the five recipes whose networks have since changed. Version 0.1.0 wrote `designs` with this script."""

import json
import tempfile
from pathlib import Path

import h5py
import numpy as np
import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

import slidescribe

HERE = Path(__file__).parent / "designs"
REPORTS = [
    "Lung, biopsy;\n  Small cell carcinoma",
    "Lung, biopsy;\n  No tumor present",
    "Breast, biopsy;\n  Fibroadenoma",
]
TRAINING_CASES, TEST_CASES = 30, 4


def save_language_model(folder):
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator([" ".join(text.split()) for text in REPORTS], min_frequency=1, special_tokens=["</s>"])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, eos_token="</s>")
    tokenizer.chat_template = "{{ messages[0].content }}</s>"
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 3, "initializer_range": 0.3}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1, "tie_word_embeddings": True}
    torch.manual_seed(0)
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), bos_token_id=0, eos_token_id=0, **sizes, **heads)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


if __name__ == "__main__":
    rng, rows, drafted = np.random.default_rng(0), [], {}
    (HERE / "features").mkdir(parents=True)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "features").mkdir()
        for number in range(TRAINING_CASES + TEST_CASES):
            with h5py.File((scratch if number < TRAINING_CASES else HERE) / "features" / f"{number}.h5", "w") as file:
                file["features"] = (rng.normal(size=(3, 4)) + np.eye(4)[number % 3]).astype("f4")
            rows.append({"id": str(number), "report": REPORTS[number % 3]})
        (scratch / "reports.json").write_text(json.dumps(rows[:TRAINING_CASES]))
        save_language_model(scratch / "tiny")
        for recipe in ("imagine", "medinsight", "pathomozhi", "rag", "vqa"):
            model, language_model = scratch / recipe, None if recipe == "imagine" else str(scratch / "tiny")
            slidescribe.train(
                scratch / "features", scratch / "reports.json", model, recipe=recipe, language_model=language_model
            )
            drafted[recipe] = [draft.model_dump(mode="json") for draft in slidescribe.report(HERE / "features", model)]
            model.rename(HERE / recipe)
    (HERE / "drafts.json").write_text(json.dumps(drafted))
