# vadflow's settings. A file given with --configfile is merged over this one.
# docs/configuration.md describes every key. An unknown key is an error.

results: results
device: auto  # auto, cpu, cuda or mps

# A dataset may override any setting from here down to `datasets`.

seeds: [234]  # Several seeds give a mean and a standard deviation.
false_alarms_per_hour: 1  # The threshold's target rate on normal footage.

features:
  model: ViT-B-16-quickgelu  # OpenAI's weights need the QuickGELU variant.
  pretrained: openai
  view: whole  # whole, center_crop or ten_crop
  stride: 16  # Frames per snippet. For mixed frame rates, keep it and add `seconds: 0.5`.
  preset: default  # `fast` trades a little accuracy for speed.
  skip_quiet: false  # true encodes only changed regions, which suits long recordings.
  detector: facebook/detr-resnet-50  # For methods that use objects. A repository, ./directory or null.

concepts:
  # A dump's URL, a dump (.csv or .csv.gz), or a conceptnet-lite database.
  source: https://s3.amazonaws.com/conceptnet/downloads/2019/edges/conceptnet-assertions-5.7.0.csv.gz
  relations: [IsA, UsedFor, Causes, HasSubevent, HasProperty]
  threshold: 0.7
  top: 6
  listed: {}  # Concepts by class, instead of ConceptNet's: {fighting: [punch, brawl]}

training:  # By method.
  wsvad_clip:
    # These are the paper's values for UCF-Crime.
    learning_rate: 5.0e-5
    weight_decay: 0.02
    contrast_weight: 0.1
    batch_size: 64
    epochs: 10
    # These two are not from the paper, which gives no schedule and no minimum step count.
    decay_at: [0.4, 0.8]  # The learning rate is divided by 10 at these fractions of the steps.
    min_steps: 300  # Ten epochs of a small dataset would be too few steps.

descriptions: {}  # Text prompts by class: {spill: [a puddle in a shop aisle]}
scenes: {}  # A description of normal activity by scene: {lobby: people walking through a lobby}

report:
  experiment: recommended
  tables: []

datasets:  # docs/datasets.md says where to get each, and how to add your own.
  ucf:
    format: ucf-crime
    root: data/ucf
    shards: 16
    training:
      context: {backbones: paper, max_windows: 5000}
  xd:
    format: xd-violence
    root: data/xd
    shards: 32
    training:
      wsvad_clip:
        learning_rate: 2.0e-5
        weight_decay: 0.01
        contrast_weight: 1.0e-4
        decay_at: [0.3, 0.6]  # This schedule is not from the paper.
        coarse_score: alignment
  shanghaitech:  # The paper gives no values for it, so it uses UCF-Crime's.
    format: shanghaitech
    root: data/shanghaitech
  # These four have only normal training videos. Their table is table_normal.
  shanghaitech_normal: {format: shanghaitech-normal, root: data/shanghaitech_normal}
  ped1: {format: ucsd, root: data/UCSDped1}
  ped2: {format: ucsd, root: data/UCSDped2}
  avenue: {format: avenue, root: data/avenue}

experiments:  # `method` defaults to wsvad_clip. `features` overrides the dataset's.
  # Other keys are the method's options, and a list of values is a sweep.
  wsvad_clip: {title: WSVAD-CLIP}
  no_temporal: {title: No temporal module, temporal: none}
  tf_encoder: {title: TF-encoder, temporal: transformer}
  gat_only: {title: LiteGAT only, temporal: gat}
  axial_only: {title: Axial transformer only, temporal: axial}
  handcrafted_prompt: {title: Hand-crafted prompt, prompt: handcrafted}
  learnable_prompt: {title: Learnable prompt, prompt: learnable}
  knowledge_prompt: {title: Knowledge prompt, prompt: knowledge}
  no_avgtp: {title: Without AVGTP, avgtp: false}
  concepts_0.6: {title: Concept threshold 0.6, concepts: {threshold: 0.6}}
  concepts_0.7: {title: Concept threshold 0.7, concepts: {threshold: 0.7}}
  fusion_0.25: {title: Fusion weight 0.25, fusion_weight: 0.25}
  fusion_0.75: {title: Fusion weight 0.75, fusion_weight: 0.75}

  context_b1:
    {title: "B1: alignment only", method: context, dpc: false, alpha: 1, gamma: 1, projection: linear, gate: false}
  context_b2: {title: "B2: predictive loss", method: context, alpha: 0.8, projection: linear, gate: false}
  context_b3: {title: "B3: losses rebalanced", method: context, projection: linear, gate: false}
  context_b4: {title: "B4: residual projection", method: context, gate: false}
  context_b5: {title: "B5: LN gate (full model)", method: context}

  recommended: {title: Recommended, method: recommended}
  recommended_no_whether: {title: Without the window score, method: recommended, whether_weight: 0}
  recommended_no_when: {title: Without the snippet score, method: recommended, when_weight: 0}
  recommended_no_contrast: {title: Without contrast, method: recommended, contrast: false}
  recommended_no_motion: {title: Without motion, method: recommended, motion: false}
  recommended_no_relabelling: {title: Without relabelling, method: recommended, rounds: 1}
  recommended_no_search: {title: Without the search for events, method: recommended, search: false}
  recommended_no_cropping: {title: Without cropped events, method: recommended, cropped: 0}
  recommended_no_smoothing: {title: Without smoothing, method: recommended, smooth_seconds: 0}
  recommended_no_text: {title: Without text, method: recommended, text_weight: 0, alarming: []}
  recommended_no_objects: {title: Without objects, method: recommended, objects: false}
  recommended_no_looks: {title: Without looks, method: recommended, looks: false}
  recommended_no_change: {title: Without change, method: recommended, change: false}

  clip: {title: Recommended, method: recommended, features: {model: ViT-B-16-quickgelu}}
  siglip2: {title: Recommended, method: recommended, features: {model: ViT-B-16-SigLIP2, pretrained: webli}}
  dinov2: {title: Recommended, method: recommended, features: {model: "hf:facebook/dinov2-small"}}

  mil: {title: Top-k MLP, method: mil}
  prompted: {title: Descriptions alone, method: prompted}
  knn: {title: Nearest normal neighbour, method: knn}
  elapsed_time: {title: Elapsed time, method: elapsed}

tables:  # Any table can be built for any dataset: results/{dataset}/{table}.csv
  table1:
    title: Coarse-grained detection
    experiments: [wsvad_clip]
    columns: &coarse [auc, ano_auc, ap, video_auc, video_auc_control]
  table2:
    title: Coarse-grained detection
    experiments: [wsvad_clip]
    columns: [ap, pr_auc, auc, video_auc_control]
  table3:
    title: Coarse-grained detection
    experiments: [wsvad_clip]
    columns: *coarse
  table4: &fine
    title: Fine-grained recognition
    experiments: [wsvad_clip]
    columns: [map_0.1, map_0.2, map_0.3, map_0.4, map_0.5, map, map_vadclip]
  table5: *fine
  table6:
    title: The AG module
    experiments: [no_temporal, tf_encoder, gat_only, axial_only, wsvad_clip]
    columns: &ablation [auc, ano_auc, video_auc_control, map, map_vadclip]
    reference: wsvad_clip
  table7:
    title: The text prompt
    experiments: [handcrafted_prompt, learnable_prompt, knowledge_prompt, wsvad_clip]
    columns: *ablation
    reference: wsvad_clip
  table8:
    title: AVGTP
    experiments: [no_avgtp, wsvad_clip]
    columns: *ablation
    reference: wsvad_clip
  table_prompts:
    title: Concept threshold, and the learnable prompt's fusion weight from 0 to 1
    experiments:
      [concepts_0.6, concepts_0.7, knowledge_prompt, fusion_0.25, wsvad_clip, fusion_0.75, learnable_prompt]
    columns: *ablation
    reference: wsvad_clip
  table_baselines:
    title: Baselines
    experiments: [prompted, mil, wsvad_clip, recommended]
    columns: *coarse
    reference: wsvad_clip
  table_encoders:
    title: Encoders
    experiments: [clip, siglip2, dinov2]
    columns: [auc, ap, video_auc]
    reference: clip
  table_recommended:
    title: The recommended detector, part by part
    experiments:
      - recommended_no_whether
      - recommended_no_when
      - recommended_no_contrast
      - recommended_no_motion
      - recommended_no_relabelling
      - recommended_no_search
      - recommended_no_cropping
      - recommended_no_smoothing
      - recommended_no_text
      - recommended_no_objects
      - recommended_no_looks
      - recommended_no_change
      - recommended
    columns: [auc, ano_auc, video_auc_control, map]
    reference: recommended
  table_normal:
    title: Detection and localisation from normal footage alone
    experiments: [recommended, knn, elapsed_time]
    columns: [auc, macro_auc, rbdc, tbdc, missed, false_alarms_per_hour]
  context_table1:
    title: Detection from normal footage alone
    experiments: [context_b5, knn, elapsed_time]
    columns: [auc, pr_auc, ano_auc, video_auc_control]
    by_scene: [context_b5]
  context_table2:
    title: Locating events, and the delay before they are flagged
    experiments: [context_b5, knn]
    columns: [map, delay_s, missed]
    by_scene: [context_b5]
  context_table3:
    title: F1 at the threshold
    experiments: [context_b5, knn]
    columns: [f1, false_alarms_per_hour]
    by_scene: [context_b5]
  context_table4:
    title: The context-aware detector, part by part
    experiments: [context_b1, context_b2, context_b3, context_b4, context_b5]
    columns: [auc, pr_auc]
    reference: context_b5
