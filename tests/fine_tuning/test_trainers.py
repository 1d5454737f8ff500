"""The manual's lines, as they stand there, train a tiny model."""

import contextlib
import re

import datasets
import pytest
import torch
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from project import ROOT

SNIPPETS = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/fine-tuning.md").read_text())


def snippet(word):
    (found,) = (own for own in SNIPPETS if word in own)
    return found


@pytest.mark.parametrize("trainer", ["SFTTrainer", "TrainingArguments"])
def test_the_batches_keep_our_labels_and_boundaries(project, trainer):
    project.build()
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=500, num_hidden_layers=1, **sizes))
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_file=str(project.folder / "tok.json"), eos_token="</s>"
    )
    before, batches, outputs = model.lm_head.weight.detach().clone(), [], []
    model.register_forward_pre_hook(lambda _, __, named: batches.append(named), with_kwargs=True)
    layer = model.model.layers[0]
    layer.register_forward_hook(lambda _, __, output: outputs.append(output.detach()))
    untrained = {name: own.clone() for name, own in model.state_dict().items()}
    with contextlib.chdir(project.folder):
        exec(snippet(trainer), names := {"model": model, "tokenizer": tokenizer})
    assert names["trainer"].state.global_step == len(batches) > 3
    assert not torch.equal(before, model.lm_head.weight)

    seen = []
    for batch in batches:
        starts = (batch["position_ids"].flatten() == 0).nonzero().flatten().tolist()[1:]
        ids, labels = (batch[key].flatten().tensor_split(starts) for key in ("input_ids", "labels"))
        seen += [(a.tolist(), b.tolist()) for a, b in zip(ids, labels, strict=True) if b.max() >= 0]
    written = []
    for row in datasets.load_from_disk(project.results / "datasets/sft/train"):
        cut = (torch.tensor(row[key]).split(row["seq_lengths"]) for key in ("input_ids", "labels"))
        written += [(ids.tolist(), labels.tolist()) for ids, labels in zip(*cut, strict=True)]
    assert sorted(seen) == sorted(written * 3)  # three epochs

    # In the first step, the second chat of a row gave what it gives alone.
    model.load_state_dict(untrained)
    start, stop = len(seen[0][0]), len(seen[0][0] + seen[1][0])
    model.model(torch.tensor([seen[1][0]]))
    assert torch.allclose(outputs[-1][0], outputs[0][0, start:stop], atol=1e-5)


def test_the_lines_for_axolotl_give_its_three_columns(project):
    project.config["datasets"]["sft"]["packing"] = "none"
    project.build()
    with contextlib.chdir(project.folder):
        exec(snippet("attention_mask"), {})
        rows = datasets.load_dataset("parquet", data_files="sft.parquet", cache_dir="cache")[
            "train"
        ]
    assert len(rows) == 80 and rows.column_names == ["input_ids", "labels", "attention_mask"]
