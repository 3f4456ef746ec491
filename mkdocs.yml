site_name: bayesreg
theme: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            inherited_members: true
            show_root_heading: true
            show_source: false
            heading_level: 3
nav:
  - index.md
  - Writing a model: [formulas.md, options.md, priors.md]
  - Models: [glm.md, survival.md, hierarchical.md, mixtures.md, choice.md, any-likelihood.md]
  - After the fit: [diagnostics.md, draws.md, prediction.md, checking.md, sensitivity.md]
  - Files and automation: [files.md, saving.md, command-line.md, many-fits.md]
  - Coming from: [from-sas.md, from-bugs.md]
  - Reference: [samplers.md, validation.md, performance.md, limits.md, api.md, architecture.md]
