# pyproject.toml is the one list of dependencies; conda supplies Python and make.
name: clickstream-mhmm
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - make
  - pip
  - pip:
      - --editable .[dev]
