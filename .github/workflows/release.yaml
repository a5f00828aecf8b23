name: Release

# The image goes to the repository in the variable IMAGE, such as registry.example.com/team/plumb, as the user in
# REGISTRY_USER with the secret REGISTRY_PASSWORD. Without IMAGE, no image is published.

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  image:
    needs: test
    if: vars.IMAGE != ''
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      IMAGE: ${{ vars.IMAGE }}
    steps:
      - uses: actions/checkout@df4cb1c069e1874edd31b4311f1884172cec0e10 # v6.0.3
        with: {persist-credentials: false}
      - uses: docker/setup-qemu-action@06116385d9baf250c9f4dcb4858b16962ea869c3 # v4.1.0
      - uses: docker/setup-buildx-action@d7f5e7f509e45cec5c76c4d5afdd7de93d0b3df5 # v4.1.0
      - name: Log in
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: printenv REGISTRY_PASSWORD | docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin
      - run: make image VERSION="$GITHUB_REF_NAME" IMAGE_FLAGS="--platform linux/amd64,linux/arm64 --push"

  archives:
    needs: test
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@df4cb1c069e1874edd31b4311f1884172cec0e10 # v6.0.3
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: actions/setup-go@4a3601121dd01d1626a1e23e37211e3254c1c06c # v6.4.0
        with: {go-version: 1.26.x, cache: false}
      - uses: goreleaser/goreleaser-action@5daf1e915a5f0af01ddbcd89a43b8061ff4f1a89 # v7.2.2
        with: {version: "~> v2", install-only: true}
      - run: make release VERSION="$GITHUB_REF_NAME"
        env:
          GITHUB_TOKEN: ${{ github.token }}
