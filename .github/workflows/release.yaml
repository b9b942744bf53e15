# A tag such as v0.1.0 makes a draft release. A run by hand builds and tries the same files, and releases nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: scripts/release version "$TAG"
        env:
          TAG: ${{ github.ref_type == 'tag' && github.ref_name || '' }}

  binaries:
    needs: version
    strategy:
      matrix:
        # A Linux binary needs a glibc as new as the one that it was built with, so it is built on Debian 12.
        include:
          - {runner: ubuntu-24.04, container: "rust:1.95-bookworm"}
          - {runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm"}
          - {runner: macos-15-intel, container: ""}
          - {runner: macos-15, container: ""}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      - if: runner.os == 'macOS'
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: scripts/release binary
      - if: runner.os == 'Linux'
        run: scripts/release engine
      - uses: actions/upload-artifact@v5
        with:
          name: binaries-${{ matrix.runner }}
          path: dist
          if-no-files-found: error

  pack:
    needs: binaries
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v6
        with:
          pattern: binaries-*
          merge-multiple: true
          path: dist
      # The runner comes with Helm, kubectl, runc, jq and npm.
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq buildah podman
      # Without root, buildah would need a user namespace, which Ubuntu restricts.
      - run: sudo scripts/release image
      - run: scripts/release chart
      - run: scripts/release extension
      - name: Try the binary, the image and the chart together
        run: |
          tar -xzf dist/evenkeel-*-linux-amd64.tar.gz -C "$RUNNER_TEMP" --strip-components=1
          sudo scripts/try-image "$RUNNER_TEMP/evenkeel" dist/evenkeel-*-image.tar dist/evenkeel-*.tgz
      - run: scripts/release checksums
      - uses: actions/upload-artifact@v5
        with:
          name: release
          path: |
            dist/evenkeel-*
            dist/SHA256SUMS

  draft:
    if: github.event_name == 'push'
    needs: pack
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          name: release
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --draft --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
