# Compute nodes often have no internet access, so each download is a local rule. The data goes to
# the shared cache, and the output is only a marker file. Other rules take it as an ancient() input,
# so they wait for it, but a newer marker reruns nothing.


rule download_encoder:
    """Download an encoder's weights, first of all, so that one pass can run every encoder."""
    output:
        marker=f"{RESULTS_DIR}/weights/encoders/{{weights}}.json",
    log:
        f"{LOG_DIR}/download_encoder/{{weights}}.log",
    localrule: True
    priority: 1
    resources:
        mem_mb=scale_by_attempt(4000),
        runtime=scale_by_attempt(60),
    conda:
        "../../envs/vadflow.yaml"
    script:
        "../scripts/job.py"


rule download_detector:
    """Download an object detector, as early as the encoders, whose pass it shares."""
    output:
        marker=f"{RESULTS_DIR}/weights/detectors/{{weights}}.json",
    log:
        f"{LOG_DIR}/download_detector/{{weights}}.log",
    localrule: True
    priority: 1
    resources:
        mem_mb=scale_by_attempt(2000),
        runtime=scale_by_attempt(60),
    conda:
        "../../envs/vadflow.yaml"
    script:
        "../scripts/job.py"


rule download_weights:
    """Download the backbones of an experiment's method."""
    output:
        marker=f"{RESULTS_DIR}/weights/{{experiment}}.json",
    params:
        digest=bind_param(JobPlan.compute_backbones_digest),
    log:
        f"{LOG_DIR}/download_weights/{{experiment}}.log",
    localrule: True
    resources:
        mem_mb=scale_by_attempt(3000),
        runtime=scale_by_attempt(60),
    conda:
        "../../envs/vadflow.yaml"
    script:
        "../scripts/job.py"


rule download_concepts:
    """Download the ConceptNet dump."""
    output:
        marker=f"{RESULTS_DIR}/concepts/download.json",
    params:
        source=bind_param(JobPlan.get_concept_source),
    log:
        f"{LOG_DIR}/download_concepts.log",
    localrule: True
    resources:
        mem_mb=scale_by_attempt(500),
        runtime=scale_by_attempt(60),
    conda:
        "../../envs/vadflow.yaml"
    script:
        "../scripts/job.py"
