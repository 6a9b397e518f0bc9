"""The `vadflow` command with a tiny encoder and the sprite detector instead of pretrained ones.

Usage: python -m tests.integration.command_driver ENCODER ARGUMENT...
"""

import sys
from functools import partial

from tests.synthetic_objects import SpriteDetector
from vadflow.cli.commands import app
from vadflow.encoders.objects import detector, detector_files
from vadflow.extraction.recipe import Recipe
from vadflow.pipeline import model_loading

if __name__ == "__main__":
    model_loading.Recipe = partial(Recipe, model=sys.argv[1])
    detector.load_detector = lambda *_: SpriteDetector()
    detector_files.fetch_detector = lambda name: None
    app(sys.argv[2:])
