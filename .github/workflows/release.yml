# Generated from manifests/self/lexops.toml. Change that, and run `lexops workflows write`.
name: "release"

on:
  push:
    tags: ["v*"]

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
    runs-on: "ubuntu-latest"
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
        runner: ["ubuntu-latest", "macos-latest", "windows-latest"]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    permissions:
      contents: read # to check this repository out
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: "scripts/dist"
      # An artifact keeps no executable bit and no empty folder, and an archive does.
      - name: Pack the folder
        env:
          FOLDER: "dist"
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
    runs-on: "ubuntu-latest"
    environment: "release"
    timeout-minutes: 60
    permissions:
      contents: write # to make the release, and to keep its claim and the channels
      attestations: read # to check GitHub's attestation of it
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: ./
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: assets-0
          path: ${{ runner.temp }}/assets/0
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: assets-1
          path: ${{ runner.temp }}/assets/1
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: assets-2
          path: ${{ runner.temp }}/assets/2
      - name: Unpack each build
        run: |
          for build in "$RUNNER_TEMP"/assets/*; do
            mkdir "$build/files"
            tar -xf - -C "$build/files" <"$build/files.tar"
          done
      # The job's own token cannot read the immutability setting. If the release turns out not to be
      # locked, lexops makes it a draft again; turn the setting on, and rerun this job.
      - name: Publish
        working-directory: "manifests/self"
        env:
          GH_TOKEN: ${{ github.token }}
          LEXOPS_ADMIN_TOKEN: ${{ secrets.LEXOPS_ADMIN_TOKEN }}
          LEXOPS_SIGNING_KEY: ${{ secrets.LEXOPS_SIGNING_KEY }}
          LEXOPS_KEY_PASSPHRASE: ${{ secrets.LEXOPS_KEY_PASSPHRASE }}
          # If the project requires approvals, put them in this variable of the environment, and rerun this job.
          LEXOPS_APPROVALS: ${{ vars.LEXOPS_APPROVALS }}
        run: |
          flags=(--repo "$GITHUB_REPOSITORY")
          exec lexops publish files "$RUNNER_TEMP"/assets/*/files --tag "$GITHUB_REF_NAME" --assume-immutable "${flags[@]}"
