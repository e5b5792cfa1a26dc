name: android

on:
  workflow_dispatch:
  push:
    branches: [main]
    paths:
      - android_app/**
      - orchestrator/platforms/android/**
      - pyproject.toml
      - .github/workflows/android.yml
  pull_request:
    paths:
      - android_app/**
      - pyproject.toml
      - .github/workflows/android.yml

permissions:
  contents: read

jobs:
  apk:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, name: xnnpack, flags: --backend xnnpack }
          - { os: ubuntu-latest, name: vulkan, flags: --backend vulkan }
          - { os: ubuntu-latest, name: gradle, flags: --gradle }
          - { os: macos-latest, name: from-macos, flags: --backend xnnpack }
          - { os: windows-latest, name: from-windows, flags: --backend xnnpack }
    defaults:
      run:
        shell: bash
    env:
      POCKETBENCH_HOME: ${{ github.workspace }}/.build/home
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install .

      # Without this secret each run makes a new key, and a phone refuses one run's APK over another's.
      - name: Restore the signing key
        env:
          KEY: ${{ secrets.ANDROID_SIGNING_KEY }}
        run: |
          if [ -n "$KEY" ]; then
            mkdir -p "$POCKETBENCH_HOME"
            base64 --decode <<<"$KEY" >"$POCKETBENCH_HOME/android-signing.p12"
          fi

      - name: Build
        run: pocketbench app build --verbose ${{ matrix.flags }} -o pocketbench.apk

      - name: Check the signature, the 16 KB alignment and that it is not debuggable
        if: runner.os == 'Linux'
        run: |
          tools=$(find "$ANDROID_HOME/build-tools" -mindepth 1 -maxdepth 1 | sort -V | tail -n 1)
          "$tools/apksigner" verify pocketbench.apk
          "$tools/zipalign" -c -P 16 4 pocketbench.apk
          "$tools/aapt2" dump badging pocketbench.apk >badging.txt
          if grep application-debuggable badging.txt; then exit 1; fi
          unzip -q pocketbench.apk 'lib/*'
          readelf -lW lib/*/*.so >segments.txt
          if grep -E '^ *LOAD .* 0x[12]000$' segments.txt; then exit 1; fi
          sha256sum pocketbench.apk >>"$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v4
        with:
          name: pocketbench-android-${{ matrix.name }}
          path: pocketbench.apk
