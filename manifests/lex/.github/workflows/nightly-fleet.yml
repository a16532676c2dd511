# Generated from lexops.toml. Change that, and run `lexops workflows write`.
name: "nightly-fleet"

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      force_index_publisher:
        description: Poll nobody, and queue this publisher alone
        type: string

permissions: {}

# The migration shares this. A newcomer waits, and a run is never cancelled.
concurrency:
  group: nightly-fleet
  cancel-in-progress: false
  queue: max # or a waiting run would be cancelled when the next arrives

defaults:
  run:
    shell: bash

jobs:
  # It gets no signing key, and with no `id-token` it has no Azure login.
  night:
    name: Ingest, derive and queue
    runs-on: "ubuntu-latest"
    environment: "nightly"
    timeout-minutes: 360
    permissions:
      contents: write # to commit to the status branch
      issues: write # to report a failed night
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Find lexops
        run: |
          if ! command -v lexops; then
            echo '::error::Set workflows.install in lexops.toml, and run: lexops workflows write'
            exit 2
          fi
      - uses: actions/setup-dotnet@26b0ec14cb23fa6904739307f278c14f94c95bf1
        with:
          "dotnet-version": "10.0.x"
      - name: Run the night
        env:
          FORCE_INDEX_PUBLISHER: ${{ inputs.force_index_publisher }}
          GH_TOKEN: ${{ secrets.LEX_OPS_TOKEN }}
          LEXOPS_JOB_TOKEN: ${{ github.token }}
          LEXOPS_APP_ID: ${{ vars.LEXOPS_APP_ID }}
          LEXOPS_APP_KEY: ${{ secrets.LEXOPS_APP_KEY }}
          AZURE_INDEX_STORAGE_ACCOUNT: ${{ vars.AZURE_INDEX_STORAGE_ACCOUNT }}
          LEXOPS_ADMIN_TOKEN: ${{ secrets.LEXOPS_ADMIN_TOKEN }}
        run: |
          exec lexops fleet run
