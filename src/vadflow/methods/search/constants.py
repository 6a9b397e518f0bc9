"""The fitted constants of the search."""

from dataclasses import dataclass

SCORE_THRESHOLD = 0.5


@dataclass(frozen=True)
class SearchConstants:
    """The search scorer's fitted constants.

    The scorer was designed on UCSD Ped1's odd-numbered test clips and on all of `urfall`, `falls`,
    `crimes` and `fights` (docs/results.md). Which dataset decided each value is not recorded.
    """

    # A negative prompt that is more similar than this to the query is dropped as a paraphrase.
    paraphrase_similarity: float = 0.94
    # The prior for a camera's baseline: the logit of an absent query on most cameras.
    absent_logit: float = -3.0
    # The quantile of a camera's logits that is its baseline.
    verified_baseline_quantile: float = 0.5
    unverified_baseline_quantile: float = 0.2
    # A short unverified video may be one long event, so its baseline is shrunk toward the prior.
    # With this much video, the two have equal weight.
    baseline_prior_seconds: float = 60
    # A match needs a positive logit that also exceeds the baseline by this much.
    min_excess_logit: float = 1.0
    # The softplus of the excess logit at which the ranking term reaches half of its range.
    ranking_half_saturation: float = 4
    # A snippet matches an image if their residuals from the camera's median embedding have this
    # cosine, and if the snippet's residual projects onto this fraction of the image's.
    image_min_cosine: float = 0.5
    image_min_projection: float = 0.3
    image_min_squared_residual: float = 0.01  # The floor of that projection's denominator.
    image_logit_scale: float = 10
    # The minimum cosine for a crop, whose residual is from the camera's median crop.
    crop_min_cosine: float = 0.55
    # A crop matches a prompt above the first logit. A single crop is much noisier than the mean of
    # several, and needs the second. They were chosen with 21 absent prompts on `ordinary`, `crowd`,
    # `left_objects`, `urfall`, `falls`, and Ped1's training and odd-numbered test clips.
    crop_min_logit: float = 0.5
    single_crop_min_logit: float = 2.5
    max_class_confidence: float = 0.999  # Keeps its logit finite.


SEARCH = SearchConstants()
