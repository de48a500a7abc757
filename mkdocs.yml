site_name: autotune
site_description: An autotuning compiler for tensor kernels
site_dir: build/site
strict: true

theme:
  name: readthedocs
  highlightjs: false # it would be loaded from another site

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: index.md
  - Tutorials:
      - tutorials/tune-and-deploy.md
      - tutorials/own-kernel.md
      - tutorials/model.md
      - tutorials/graph-compiler.md
  - Guides:
      - guides/install.md
      - guides/deployment.md
      - guides/torch.md
      - guides/torch-reports.md
      - guides/session.md
      - guides/models.md
      - guides/profiling.md
      - guides/report.md
      - guides/kernels-in-your-build.md
      - guides/objectives.md
      - guides/graph-compilers.md
      - guides/cluster.md
      - guides/cuda.md
      - guides/arm.md
  - Reference:
      - reference/commands.md
      - reference/graph-format.md
      - reference/onnx.md
      - reference/kernels.md
      - reference/t1.md
      - reference/python.md
      - reference/runtime.md
      - reference/cpp.md
      - reference/store.md
      - reference/log.md
      - reference/environment.md
      - reference/limits.md
      - glossary.md
      - figures.md
  - Design:
      - architecture.md
      - design/search.md
      - design/verification.md
      - design/cpu-schedules.md
      - design/products.md
      - design/attention.md
      - design/cuda.md
      - design/convolutions.md
      - design/quantised.md
      - design/maths.md
      - design/peer-benchmark.md
      - design/testing.md
