name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-java@v4
        with: { distribution: temurin, java-version: 17 }
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.10
            3.13
      # The Rfam tables that the tests read are kept outside this repository.
      - uses: actions/checkout@v4
        with:
          repository: RNAcentral/rnacentral-import-pipeline
          ref: 61ad6600dbca719a5e2bc92064fdd3963ee124d5
          sparse-checkout: data/rfam
          path: rfam
      - run: |
          mkdir "$RUNNER_TEMP/data"
          for table in families clans; do
            mv "rfam/data/rfam/$table.tsv" "$RUNNER_TEMP/data/rfam_$table.tsv"
          done
          rm -rf rfam
      - run: .ci/run
        env:
          DLT_SINKS_TEST_DATA: ${{ runner.temp }}/data
