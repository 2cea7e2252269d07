# A GitHub workflow that runs a project's TPU tests on drypod. Copy it to .github/workflows/.
#
# Write known.json once, with --update-baseline, and commit it. After that, only new findings fail
# the job, and they show at their lines in the pull request.
name: drypod

on: [pull_request, push]

permissions:
  contents: read
  security-events: write

jobs:
  kernels:
    # A runner on which drypod is installed, as its docs/install.md describes.
    runs-on: [self-hosted, drypod]
    steps:
      - uses: actions/checkout@v4
      - run: pip install -e . pytest pytest-xdist
      - run: >-
          pytest -n auto --drypod v6e:4
          --drypod-options='--baseline known.json --report drypod.sarif'
      - uses: github/codeql-action/upload-sarif@v3
        if: ${{ !cancelled() }}
        with:
          sarif_file: drypod.sarif
