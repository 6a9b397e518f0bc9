"""What is known of one camera: where its files come from, and what they show."""

from dataclasses import dataclass, field

import numpy as np

from vadflow.cameras.identification import compute_view_similarities
from vadflow.cameras.sources import VideoSource
from vadflow.core.tracks import Array

MAX_SOURCES = 64
MAX_VIEWS = 12
KNOWN_VIEW_MIN_SIMILARITY = 0.7


@dataclass(eq=False)
class CameraIdentity:
    """The evidence by which a camera is recognized.

    Attributes:
        name: Empty until the batch in which the camera first appeared has been identified.
        views: A background signature per row, such as by day, in infrared and after a turn.
        revision: Increases with each change, so that only changed identities are saved.
    """

    name: str
    views: Array
    sources: list[VideoSource] = field(default_factory=list)
    revision: int = 0

    def has_source(self, source: VideoSource) -> bool:
        return any(source.key == known.key for known in self.sources)

    def add_source(self, source: VideoSource) -> None:
        if not self.has_source(source):
            # The first source stays, since the camera is named after it.
            self.sources = [*self.sources[:1], *self.sources[1:][2 - MAX_SOURCES :], source]
            self.revision += 1

    def add_view(self, signature: Array) -> None:
        """Add a view unless it is known. Beyond `MAX_VIEWS`, the most redundant one is dropped."""
        if compute_view_similarities(signature, self.views).max() > KNOWN_VIEW_MIN_SIMILARITY:
            return
        views = np.concatenate([self.views, signature[None]])
        if len(views) > MAX_VIEWS:
            similarities_to_later_views = np.triu(views @ views.T, 1).max(1)
            views = np.delete(views, 1 + similarities_to_later_views[1:-1].argmax(), 0)
        self.views = views
        self.revision += 1
