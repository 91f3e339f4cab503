site_name: unmix
site_description: Blind source separation for Python
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions: [tables]
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            docstring_section_style: list
            filters: ["!^_"]
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - Quick start: index.md
  - EEG and MEG:
      - Cleaning a recording: cleaning-eeg.md
      - Reviewing components: review.md
      - Cleaning a study: study.md
  - Other data:
      - fMRI: fmri.md
      - Tables, genes and embeddings: tables.md
      - Sound in a room: sound.md
      - Streams: streams.md
      - Hyperspectral cubes: cubes.md
  - For any data:
      - Choosing a method: choosing.md
      - Reading the diagnostics: diagnostics.md
      - Command line: command-line.md
      - Files: files.md
      - Coming from scikit-learn or MNE: from-scikit-learn.md
      - Hard input: hard-input.md
      - Large data: large-data.md
      - The model file: model-file.md
      - Limits: limits.md
  - Methods and theory:
      - How the default works: theory.md
      - Classical methods: classical-methods.md
      - Independence measures: independence.md
      - Dharmani's experiments: dharmani.md
      - Information measures: information.md
      - Complex sources and joint diagonalization: joint-diagonalization.md
      - Noise and nonlinearity: models.md
  - Benchmarks:
      - Method: benchmarks/index.md
      - The default on real data: benchmarks/real.md
      - The default on synthetic data: benchmarks/default.md
      - Diagnostics: benchmarks/diagnostics.md
      - Cleaning: benchmarks/cleaning.md
      - A study: benchmarks/study.md
      - Reading and writing: benchmarks/files.md
      - The report: benchmarks/report.md
      - Large data: benchmarks/large.md
      - Classical methods: benchmarks/classical.md
      - Independence: benchmarks/independence.md
      - Joint diagonalization: benchmarks/jointdiag.md
      - Sound in a room: benchmarks/sound.md
      - Streams: benchmarks/streams.md
      - Genes, fMRI and cubes: benchmarks/maps.md
      - Further models: benchmarks/models.md
      - Everything, at three sizes: benchmarks/everything.md
  - Reference:
      - Estimators: reference/estimators.md
      - Recordings and diagnosis: reference/workflows.md
      - fmri: reference/fmri.md
      - preprocessing: reference/preprocessing.md
      - independence: reference/independence.md
      - information: reference/information.md
      - jointdiag: reference/jointdiag.md
      - metrics and datasets: reference/metrics.md
      - plot: reference/plot.md
  - Contributing: contributing.md
