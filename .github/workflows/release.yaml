# Tests each change, and drafts a release for a tag such as v1.2.3. See docs/internals/releasing.md.
name: Test and release

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # Some tests build the first release.
      - run: .ci/toolchain
      - run: scripts/release test

  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v6
      - run: .ci/toolchain
      - run: scripts/release command
      - if: github.ref_type == 'tag' && runner.os == 'Linux'
        run: scripts/release images
      - if: github.ref_type == 'tag'
        uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.runner }}
          path: target/artifacts

  release:
    if: github.ref_type == 'tag'
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v6
        with:
          path: target/artifacts
          merge-multiple: true
      - run: scripts/release chart
      - run: scripts/release checksums
      - run: scripts/release draft "$GITHUB_REF_NAME"
        env:
          GH_TOKEN: ${{ github.token }}
