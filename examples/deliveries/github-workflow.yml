# Copy this to .github/workflows/, and set the repository's variables PIPELINES_GIT and PIPELINES_REVISION.
name: pipeline
on: [pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    env:
      PIPELINES_GIT: ${{ vars.PIPELINES_GIT }}
      PIPELINES_REVISION: ${{ vars.PIPELINES_REVISION }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        id: cache
        with:
          path: ~/.cargo/bin/pipelines
          key: pipelines-${{ vars.PIPELINES_REVISION }}
      - if: steps.cache.outputs.cache-hit != 'true'
        run: cargo install --locked --debug --git "$PIPELINES_GIT" --rev "$PIPELINES_REVISION" pipelines
      - run: pipelines dry-run --offline --github
      - run: pipelines test
