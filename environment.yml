# pyproject.toml is the one list of dependencies; conda supplies Python and make.
name: clickstream-mhmm
channels:
  - conda-forge
dependencies:
  - python=3.11  # the one behind figures/; every dependency has wheels for it
  - make
  - pip
  - pip:
      - --prefer-binary
      - --editable .[dev]
