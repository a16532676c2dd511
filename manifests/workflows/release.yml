<<header>>
name: <<name>>

on:
  push:
    tags: <<tags>>

permissions: {}

# A second run of one tag would only wait for the first, so it need not take a runner meanwhile.
concurrency:
  group: release-${{ github.ref }}
  cancel-in-progress: false

defaults:
  run:
    shell: bash

jobs:
<<look>>
  build:
    name: Build
    <<needs_look>>
    strategy:
      matrix:
        runner: <<runners>>
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    permissions:
      contents: read # to check this repository out
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      <<build>>
      # An artifact keeps no executable bit and no empty folder, and an archive does.
      - name: Pack the folder
        env:
          FOLDER: <<folder>>
        run: tar -chf - -C "$FOLDER" . >"$RUNNER_TEMP/files.tar"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: assets-${{ strategy.job-index }}
          path: ${{ runner.temp }}/files.tar
          if-no-files-found: error
          overwrite: true

  publish:
    name: Sign and publish
    needs: build
    runs-on: <<runner>>
    environment: <<environment>>
    timeout-minutes: 60
    permissions:
      <<permissions>>
      <<login_permission>>
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      <<install>>
      <<setup>>
      <<downloads>>
      - name: Unpack each build
        run: |
          for build in "$RUNNER_TEMP"/assets/*; do
            mkdir "$build/files"
            tar -xf - -C "$build/files" <"$build/files.tar"
          done
      <<unread_setting>>
      - name: Publish
        <<working_directory>>
        env:
          GH_TOKEN: <<token>>
          LEXOPS_ADMIN_TOKEN: <<admin_token>>
          <<login>>
          <<blobs>>
          <<key>>
          # If the project requires approvals, put them in this variable of the environment, and rerun this job.
          LEXOPS_APPROVALS: ${{ vars.LEXOPS_APPROVALS }}
        run: |
          <<flags>>
          exec lexops publish files "$RUNNER_TEMP"/assets/*/files --tag "$GITHUB_REF_NAME"<<assume>> "${flags[@]}"
