#!/bin/sh
# Installs the last commit from a wheel, an sdist and a git URL, and uses each from outside the checkout.
set -eu
checkout=$(pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone --quiet . "$work/source"
"$checkout/.venv/bin/python" -m build --outdir "$work/dist" "$work/source" >/dev/null

try() {
  echo "installing $2"
  "${PYTHON:-python3}" -m venv --without-pip "$work/$1"
  "$checkout/.venv/bin/python" -m pip --python "$work/$1/bin/python" install --quiet "$2"
  bin="$work/$1/bin"
  mkdir "$work/$1-project"
  cd "$work/$1-project"
  "$bin/faultbook" init >/dev/null
  "$bin/faultbook" generate >/dev/null
  "$bin/faultbook" explain FB0203 | grep -q InvalidTensorSize
}

try sdist "$(echo "$work"/dist/*.tar.gz)"
"$bin/faultbook-llm" doctor 2>&1 | grep -qF 'pip install ".[llm]"'
try git "git+file://$work/source"
try wheel "$(echo "$work"/dist/*.whl)[llm]"
"$bin/faultbook-llm" run HuggingFaceTB/SmolLM2-135M-Instruct "The capital of France is" \
  --raw --max-tokens 4 --device cpu | grep -q Paris
echo "all three installs work"
