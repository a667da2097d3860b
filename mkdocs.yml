site_name: pmbayes
# The site is laid out as the repository is, so that the same links work in both.
docs_dir: .
site_dir: build/site
use_directory_urls: false
exclude_docs: |
  *
  !/assets/**
  !/README.md
  !/CHANGELOG.md
  !/docs/*.md
  !/docs/*.png
  !/models/*.py
  !/models/*.stan
  !/pmbayes/stats/statistic.py
  !/validation/*.py
  !/validation/large/models.py
  !/validation/cases/regret.json
  !/validation/results/*.png
validation:
  omitted_files: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }
plugins:
  - search
  - same-dir
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warnings: false }
            extensions: [docs/api.py]
            members: false # docs/api.md lists those of each class
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
            show_labels: false

nav:
  - Home: README.md
  - First steps: [docs/tutorial.md, docs/verdicts.md, docs/concepts.md]
  - Guides:
      - docs/samplers.md
      - docs/estimates.md
      - docs/ports.md
      - docs/diagnose.md
      - docs/large.md
      - docs/bench.md
      - docs/paper.md
      - docs/pricing.md
      - docs/policies.md
  - Reference:
      - docs/commands.md
      - docs/models.md
      - docs/draws.md
      - docs/logs.md
      - docs/python.md
      - docs/api.md
      - docs/limits.md
  - Methods: [docs/methods.md, docs/reference.md, docs/exact.md]
  - Measurements: [docs/accuracy.md, docs/benchmarks.md, docs/regret.md]
  - CHANGELOG.md
  - docs/contributing.md
