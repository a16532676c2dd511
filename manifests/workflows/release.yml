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
  # A tag that `lexops publish` makes with a person's token starts this workflow too. Its release is
  # public and signed by now, and a second build could only conflict with it. A rerun always goes on.
  look:
    name: Look for the release
    runs-on: <<runner>>
    timeout-minutes: 5
    outputs:
      is_public: ${{ steps.look.outputs.is_public }}
    permissions:
      contents: read # to see the release
    steps:
      - id: look
        env:
          TOKEN: ${{ github.token }}
        run: |
          status=$(curl --silent --show-error --globoff --retry 5 --output "$RUNNER_TEMP/release" --write-out '%{http_code}' \
            --header @- "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/releases/tags/$GITHUB_REF_NAME" <<<"Authorization: Bearer $TOKEN")
          if [[ $status == 200 && $GITHUB_RUN_ATTEMPT == 1 ]] && grep -qF '"release.manifest.sig"' "$RUNNER_TEMP/release"; then
            echo '::notice::This tag has a public release already, so nothing is built'
            echo is_public=true >>"$GITHUB_OUTPUT"
          fi

  build:
    name: Build
    needs: look
    if: needs.look.outputs.is_public != 'true'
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
      contents: write # to make the release, and to keep its claim and the channels
      attestations: read # to check GitHub's attestation of it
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
      # The job's own token cannot read the immutability setting. If the release turns out not to be
      # locked, lexops makes it a draft again; turn the setting on, and rerun this job.
      - name: Publish
        <<working_directory>>
        env:
          GH_TOKEN: <<token>>
          LEXOPS_ADMIN_TOKEN: ${{ secrets.LEXOPS_ADMIN_TOKEN }}
          <<login>>
          <<blobs>>
          <<key>>
          # If the project requires approvals, put them in this variable of the environment, and rerun this job.
          LEXOPS_APPROVALS: ${{ vars.LEXOPS_APPROVALS }}
        run: |
          <<flags>>
          exec lexops publish files "$RUNNER_TEMP"/assets/*/files --tag "$GITHUB_REF_NAME" --assume-immutable "${flags[@]}"
