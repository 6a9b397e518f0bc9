"""Tiny transformers detectors with random weights."""

import torch
lazy import transformers

LABELS = {0: "Person", 1: "car"}
TRANSFORMER_CONFIG = {
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32,
    "num_queries": 8,
    "id2label": LABELS,
}


def write_tiny_detector(directory, architecture="yolos"):
    """Write a `detr`, `rt_detr` or `yolos` model and its processor. Return `directory`."""
    config, processor = _create_config_and_processor(architecture)
    torch.manual_seed(0)
    model = transformers.AutoModelForObjectDetection.from_config(config)
    for name, tensor in model.state_dict().items():
        if ".normalization." in name and tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5)  # The initial batch norms are identity functions.
        elif "class" in name and name.endswith("bias"):
            tensor[: len(LABELS)] = torch.tensor([1, 0.5])  # Confidences then pass the threshold.
    model.save_pretrained(directory)
    processor.save_pretrained(directory)
    return directory


def _create_config_and_processor(architecture):
    resnet_config = {"embedding_size": 8, "hidden_sizes": [8, 16, 16, 16], "depths": [1] * 4}
    if architecture == "detr":
        backbone = transformers.ResNetConfig(**resnet_config, out_indices=[4])
        config = transformers.DetrConfig(backbone_config=backbone, **TRANSFORMER_CONFIG)
        return config, transformers.DetrImageProcessor()
    if architecture == "rt_detr":
        config = transformers.RTDetrConfig(
            backbone_config=transformers.RTDetrResNetConfig(**resnet_config, out_indices=[2, 3, 4]),
            encoder_in_channels=[16] * 3,
            encoder_hidden_dim=32,
            decoder_in_channels=[32] * 3,
            **TRANSFORMER_CONFIG,
        )
        return config, transformers.RTDetrImageProcessor(size={"height": 64, "width": 64})
    config = transformers.YolosConfig(
        hidden_size=24,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=24,
        image_size=[64, 64],
        patch_size=32,
        num_detection_tokens=4,
        id2label=LABELS,
    )
    return config, transformers.YolosImageProcessor()
