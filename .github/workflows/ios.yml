name: iOS

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  simulator:
    # Apple silicon: ExecuTorch's frameworks have no Intel slice.
    runs-on: macos-15
    timeout-minutes: 75
    env:
      POCKETBENCH_CACHE: ${{ github.workspace }}/.build/cache
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install ".[export]"
      - name: Create a simulator
        run: |
          udid=$(xcrun simctl create pocketbench "iPhone 16")
          echo "SIMULATOR=$udid" >> "$GITHUB_ENV"
      - name: Build the app
        run: pocketbench app build --platform ios -d "$SIMULATOR"
      - name: Run tiny-llama
        run: |
          pocketbench run tiny-llama -d "$SIMULATOR" --rounds 3 --format json > tiny-llama.json
          jq -e 'any(.rows[]; .metric == "tokens/s" and .value > 0)' tiny-llama.json
      - name: Run a tokenizer with a lookahead, which needs the regex engine that -all_load keeps
        run: >-
          pocketbench run tiny-llama -d "$SIMULATOR" --rounds 2
          --tokenizer tests/platforms/ios/samples/tokenizer-lookahead.json
      - name: Run the conformance suite
        run: pocketbench doctor --self-test -d "$SIMULATOR"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: ios-simulator
          include-hidden-files: true
          path: |
            tiny-llama.json
            .build/cache/apps/ios-*/xcodebuild.log
