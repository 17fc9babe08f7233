site_name: greyswan
theme:
  name: readthedocs
  highlightjs: false
strict: true
use_directory_urls: false
validation:
  anchors: warn
  omitted_files: warn
exclude_docs: generate.py
hooks: [docs/generate.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
nav:
  - index.md
  - quickstart.md
  - How to:
      - audit.md
      - own-data.md
      - tutorial.md
      - extending.md
      - cluster.md
      - studies.md
  - Methods:
      - solver.md
      - two-flows.md
      - emulators.md
      - evaluation.md
      - levels.md
      - rare.md
      - collapse.md
  - Results:
      - results.md
      - paper.md
  - Reference:
      - commands.md
      - options.md
      - api.md
      - records.md
      - architecture.md
