site_name: bayesmooth
theme:
  name: material
  font: false
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__
markdown_extensions: [tables, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            show_root_heading: true
            show_source: false
            filters: ["!^_"]
nav:
  - Tutorial: index.md
  - Articles:
      - articles/climate.md
      - articles/plasma.md
      - articles/diets.md
      - articles/dose.md
      - articles/epidemic.md
      - articles/growth.md
      - articles/map.md
      - articles/workflow.md
  - default.md
  - choosing.md
  - bands.md
  - data.md
  - bases.md
  - formulas.md
  - families.md
  - surfaces.md
  - shapes.md
  - nested.md
  - posterior.md
  - hard-data.md
  - baselines.md
  - many.md
  - reports.md
  - files.md
  - format.md
  - mgcv.md
  - mathematics.md
  - performance.md
  - troubleshooting.md
  - api.md
