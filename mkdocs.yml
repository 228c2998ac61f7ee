site_name: gan-landscape
site_description: Find out what is wrong with a GAN's training, and see the landscape that it trains in
strict: true
use_directory_urls: false
exclude_docs: "*.py"
hooks: [docs/commands.py]

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

validation:
  omitted_files: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_source: false
            show_root_heading: true
            show_root_full_path: false
            heading_level: 3
            separate_signature: true
            docstring_section_style: list
            filters: ["!^_"]

nav:
  - Start: index.md
  - Tutorial: tutorial.md
  - Concepts:
      - The landscape: concepts.md
      - Kinks: kinks.md
      - Findings: findings.md
  - How to:
      - Watch or record a script: recording.md
      - Mend a broken run: health.md
      - Read a diagnosis: diagnosis.md
      - Write a model file: your-gan.md
      - Open checkpoints: checkpoints.md
      - Make figures and reports: figures.md
      - Train comparison GANs: training.md
      - Use GPUs and large networks: scale.md
      - Solve other games: games.md
  - Reference:
      - Python: reference.md
      - Commands: commands.md
      - Stored formats: formats.md
  - Methods:
      - What is computed: derivatives.md
      - How it is computed: methods.md
      - Benchmarks: speed.md
      - Architecture: architecture.md
