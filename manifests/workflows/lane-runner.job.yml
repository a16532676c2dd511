  lane-<<lane>>:
    name: Run one unit of <<lane>>
    if: vars.<<enabling>> == 'true'
    runs-on: <<labels>> # zizmor: ignore[self-hosted-runner]
    timeout-minutes: <<minutes>>
    concurrency:
      group: lane-runner-<<lane>>
      cancel-in-progress: false
    # With no `id-token`, it cannot become the identity that signs. It stages with the runner's own login.
    permissions:
      contents: read # to check lexops.toml and the lane's document out
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
          # The lease and the ledger outlast a job.
          clean: false
      - name: Run the lane
        env:
          LEXOPS_LOCAL_AUDIT_RUNNER_ENABLED: ${{ vars.LEXOPS_LOCAL_AUDIT_RUNNER_ENABLED }}
          <<blobs>>
        run: exec bash tools/lanes/run-lane.sh <<lane>> --repo "$GITHUB_REPOSITORY"
