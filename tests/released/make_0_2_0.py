"""Write the files in 0.2.0/. This runs against release 0.2.0, so its imports must stay as they are.

Usage: PYTHONPATH=CHECKOUT/src:CHECKOUT python make_0_2_0.py NEW_FOLDER

All weights are random and all footage is synthetic. The files in 0.1.0/ were written by that
release from synthetic features, with the fast preset.
"""

import json
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from transformers import TimesformerConfig, TimesformerModel

from tests import support
from vadflow.evaluation.scores import write_scores
from vadflow.features.recipe import Recipe
from vadflow.features.shards import Features, write_shard
from vadflow.methods.fitting import train_model
from vadflow.methods.interface import Example, Training
from vadflow.methods.registry import get_method


def backbones():
    torch.manual_seed(0)
    tiny = {"image_size": 16, "patch_size": 8, "hidden_size": 12, "intermediate_size": 16}
    config = TimesformerConfig(num_hidden_layers=1, num_attention_heads=2, **tiny)
    TimesformerModel(config).save_pretrained("timesformer")
    Path("timesformer/NOTES.txt").write_text("Release 0.2.0 hashed this file with the weights.\n")
    widths, depths = (4, 4, 8, 8), (1, 1, 1, 1)
    save_file(support.resnet_weights(widths, depths, [(3, 3)] * 4), "places.safetensors")
    dpc = {name: tensor.clone() for name, tensor in support.dpc_weights(widths, depths).items()}
    save_file(dpc, "dpc.safetensors")
    return {
        "video": "timesformer",
        "predictive": "dpc.safetensors",
        "context": "places.safetensors",
    }


def main(scratch):
    os.environ["VADFLOW_CACHE"] = f"{scratch}/cache"
    torch.cpu._is_avx512_bf16_supported = lambda: False
    clip = Recipe(model=support.write_clip(Path(scratch, "clip"), support.TINY_CLIP))
    examples = [
        replace(example, footage=replace(example.footage, scene=["yard", "gate", ""][number % 3]))
        for number, example in enumerate(support.planted_examples(12, 20))
    ]
    normal = [example for example in examples if not example.labels]
    query = support.footage(support.planted(np.random.default_rng(1), 24, (8, 14)), "yard")

    # Grey frames stored without loss give the same pixels with any decoder.
    grey = (frame[..., 1:2].repeat(3, 2) for frame in support.scene(0, 48, event=(24, 40)))
    (index,) = support.indexed(support.write_video(Path("grey.mp4"), grey, 8, qp="0"))
    film = get_method("context").Options().frames_of(index, "hall", "a quiet hall")

    context = {"backbones": backbones(), "samplings": 1, "epochs": 1, "min_steps": 4}
    wsvad = {"grid": (4, 4), "prompt": "learnable", "epochs": 1, "min_steps": 4, "batch_size": 4}
    tracks, thresholds = {}, {}
    for name, method, settings, own, recipe, footage in [
        ("recommended_weak", "recommended", {"steps": 20}, examples, clip, query),
        ("recommended_normal", "recommended", {}, normal, clip, query),
        ("knn", "knn", {}, examples, Recipe(model="ViT-B-16"), query),
        ("mil", "mil", {"hidden": 16, "min_steps": 20}, examples, Recipe(), query),
        ("prompted", "prompted", {}, examples, clip, query),
        ("wsvad_clip", "wsvad_clip", wsvad, examples, clip, query),
        ("context", "context", context, [Example(film)], clip, film),
    ]:
        classes = ["normal", *{label for example in own for label in example.labels}]
        texts = {"normal": ("an empty yard",), "fire": ("tall flames",)}
        training = Training(own, classes, recipe, descriptions=texts)
        options = get_method(method).Options(**settings)
        model, _ = train_model(method, options, training, 1)
        tracks[name], thresholds[name] = model.scorer("cpu")(footage), model.card.threshold("yard")
        # Paths become relative to this folder. Scoring does not need CLIP, so it is left out.
        card = model.card
        if recipe is clip:
            relative = recipe.model_copy(update={"model": "local-dir:clip"})
            card = card.model_copy(update={"recipe": relative})
        if method == "context":
            card.facts["backbones"] = context["backbones"] | {"video": "./timesformer"}
        replace(model, card=card).save(Path(f"{name}.safetensors"))

    timeless = replace(query.timeline.cut(0, 5), times=None)
    members = {
        "query": Features(query.rows, query.timeline),
        "short": Features(query.rows[3:8], timeless, partial=True),
    }
    write_shard(Path("shard.npy"), "tiny-recipe", members.items())
    explained = tracks["context"]
    by_class = {"normal": 1 - explained.score, "Road accident": explained.score}
    whole = replace(explained, classes=by_class)
    write_scores(Path("scores.parquet"), {"a.mp4": whole, "b.mp4": replace(whole, partial=True)})
    expected = {
        name: {
            "score": track.score.tolist(),
            "classes": {label: values.tolist() for label, values in track.classes.items()},
            "details": {key: values.tolist() for key, values in track.details.items()},
            "threshold": thresholds[name],
        }
        for name, track in tracks.items()
    }
    Path("expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
