<<header>>
name: <<name>>

on:
  schedule:
    - cron: "*/30 * * * *"
  workflow_dispatch:
    inputs:
      dry_run:
        description: Print the decisions, and write nothing
        type: boolean
        default: false
      max_wip:
        description: The cap on each lane's work in hand, for this cycle
        type: string

permissions: {}

# A cycle that has begun is never cancelled. Only the newest of those that wait is kept, since it does their work too.
concurrency:
  group: dispatch-lanes
  cancel-in-progress: false

defaults:
  run:
    shell: bash

jobs:
  dispatch:
    name: Run one cycle
    runs-on: <<runner>>
    timeout-minutes: 45
    permissions:
      checks: read # to read the merge status beside the other checks
      contents: read # to check lexops.toml out
      issues: read # for a dry run with no DISPATCH_TOKEN
      pull-requests: read # to find each head
      statuses: write # to set the merge status
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      <<install>>
      - name: Dispatch
        <<working_directory>>
        env:
          DISPATCH_TOKEN: ${{ secrets.DISPATCH_TOKEN }} # zizmor: ignore[secrets-outside-env]
          GH_TOKEN: ${{ secrets.DISPATCH_TOKEN }} # zizmor: ignore[secrets-outside-env]
          GITHUB_TOKEN: ${{ github.token }}
          DRY_RUN: ${{ inputs.dry_run }}
          LEXOPS_MAX_WIP: ${{ inputs.max_wip }}
          <<blobs>>
        run: |
          flags=(--repo "$GITHUB_REPOSITORY")
          if [[ $DRY_RUN == true ]]; then flags+=(--dry-run); fi
          exec lexops lanes dispatch "${flags[@]}"
