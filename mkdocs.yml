# `make docs` builds the manual into site/ with Zensical.
site_name: Lanewise
site_description: Fast, checked pre- and postprocessing for vision models
use_directory_urls: false
exclude_docs: images/README.md

theme:
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

validation:
  links: { not_found: warn, anchors: warn }

markdown_extensions:
  - tables
  - toc: { permalink: true, toc_depth: 3 }
  - pymdownx.highlight
  - pymdownx.superfences
  - tools.manual_site:RepositoryMarkdown

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [tools.manual_site:PublicNames]
            filters: public
            inherited_members: [replace]
            line_length: 100
            members_order: alphabetical
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - index.md
  - Using Lanewise:
      - getting-started.md
      - model.md
      - processors.md
      - labels.md
      - results.md
      - images.md
      - video.md
      - from-opencv.md
      - diff.md
      - presets.md
      - cli.md
      - integrations.md
      - gpu.md
      - export.md
      - requests.md
      - runtime.md
  - Operations:
      - ops/preproc.md
      - ops/warp.md
      - ops/boxdecode.md
      - ops/nms.md
      - ops/superpoint.md
      - ops/pose.md
      - ops/textbox.md
      - ops/ctc.md
      - ops/cast.md
      - ops/quant.md
      - ops/dequant.md
      - ops/histogram.md
      - ops/label_map.md
      - ops/resize_map.md
  - Writing kernels:
      - kernels.md
      - adding-an-operation.md
  - PTX:
      - ptx/guide.md
      - ptx/text.md
      - ptx/emulator.md
      - ptx/runtime.md
      - ptx/blackwell.md
      - ptx/coverage.md
  - Reference:
      - support.md
      - limits.md
      - performance.md
      - performance-avx512.md
  - For maintainers:
      - architecture.md
      - testing.md
      - benchmarks.md
      - extending-ptx.md
      - ptx/ptxas-differences.md
  - API:
      - api/lanewise.md
      - api/returned.md
      - api/ops.md
      - api/stages.md
      - api/lang.md
      - api/ptx.md
      - api/authoring.md
