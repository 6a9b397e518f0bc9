# The environment of every rule under --sdm conda: the dependencies in pyproject.toml.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - av>=19,<20
      - conceptnet-lite>=0.2
      - fastexcel>=0.12
      - filelock>=3.16
      - huggingface_hub>=1
      - jinja2>=3.1
      - matplotlib>=3.8
      - numpy>=2
      - open_clip_torch>=4.3
      - opencv-python-headless>=4.10
      - pillow>=11
      - platformdirs>=4
      - polars>=1.30
      - pyarrow>=17
      - pydantic>=2.9
      - pyyaml>=6
      - safetensors>=0.5
      - scipy>=1.13
      - timm>=1
      - torch>=2.9
      - tqdm>=4.66
      - transformers>=5
      - typer>=0.15
