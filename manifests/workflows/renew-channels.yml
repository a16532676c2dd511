<<header>>
name: <<name>>

# GitHub stops a public repository's schedules after 60 days with no activity.
on:
  schedule:
    - cron: <<schedule>>
  workflow_dispatch:

permissions: {}

concurrency:
  group: renew-channels
  cancel-in-progress: false

defaults:
  run:
    shell: bash

jobs:
  renew:
    name: Sign the channels again
    runs-on: <<runner>>
    environment: <<environment>>
    timeout-minutes: 30
    permissions:
      <<permissions>>
      <<login_permission>>
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      <<install>>
      - name: Renew
        <<working_directory>>
        env:
          GH_TOKEN: <<token>>
          <<login>>
          <<blobs>>
          <<key>>
        run: |
          <<flags>>
          exec lexops channel renew "${flags[@]}"
