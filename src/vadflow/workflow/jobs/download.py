"""The jobs that use the network. Each fills the cache, and outputs only a marker file."""

import json

from vadflow.methods.registry import get_method
from vadflow.storage.files import write_text_atomically
from vadflow.workflow.jobs.job import Job
lazy from vadflow.concepts.source import fetch_conceptnet_source
lazy from vadflow.encoders.objects.detector import load_detector
lazy from vadflow.encoders.text import ensure_weights
lazy from vadflow.runtime.compute import CPU


def download_encoder(job: Job) -> None:
    recipe = job.plan.encoder_recipe
    ensure_weights(recipe)
    write_text_atomically(job.outputs["marker"], json.dumps([recipe.weights_description]))


def download_detector(job: Job) -> None:
    """Also load the detector, so that an unusable one fails before any extraction is submitted."""
    load_detector(job.plan.detector, CPU)
    write_text_atomically(job.outputs["marker"], json.dumps([job.plan.detector]))


def download_backbones(job: Job) -> None:
    experiment = job.plan.experiment
    get_method(experiment.method).download(experiment.options)  # type: ignore[attr-defined]
    write_text_atomically(job.outputs["marker"], json.dumps(experiment.options.downloads()))


def download_conceptnet(job: Job) -> None:
    settings = job.plan.dataset.settings.concepts
    fetch_conceptnet_source(settings)
    write_text_atomically(job.outputs["marker"], json.dumps([settings.source]))
