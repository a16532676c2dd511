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

