# Copy to .github/workflows/nnspec.yml, and set the repository variable NNSPEC_URL to where
# you install nnspec from, such as git+https://HOST/OWNER/nnspec@COMMIT.
name: nnspec
on: [push, pull_request]
permissions:
  contents: read

jobs:
  specs:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install nnspec, with the small CPU build of PyTorch
        env:
          NNSPEC_URL: ${{ vars.NNSPEC_URL }}
        run: |
          pip install torch --index-url https://download.pytorch.org/whl/cpu
          pip install "$NNSPEC_URL"
      - run: nnspec check specs --strict --format github
      - run: nnspec verify specs --format github
      - run: nnspec generate --check --format github
