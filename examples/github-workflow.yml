# Copy to .github/workflows/nnspec.yml, and set NNSPEC_URL to where you install nnspec from.
# It is written here because pull requests from forks cannot read a repository's variables.
name: nnspec
on: [push, pull_request]
permissions:
  contents: read
env:
  NNSPEC_URL: git+https://HOST/OWNER/nnspec@COMMIT

jobs:
  specs:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "nnspec @ $NNSPEC_URL"
      - run: nnspec check specs --strict --format github
      - run: nnspec generate --check --format github

  # Only this job needs PyTorch. Without it, the workflow takes seconds.
  verify:
    needs: specs
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install nnspec, with the small CPU build of PyTorch
        run: |
          pip install torch --index-url https://download.pytorch.org/whl/cpu
          pip install "nnspec[torch] @ $NNSPEC_URL"
      - run: nnspec verify specs --format github
