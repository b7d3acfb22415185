#!/bin/sh
# One answer from a real model, then one real failure. Usage: demo.sh PATH_TO_FAULTBOOK_LLM
set -eu
model=HuggingFaceTB/SmolLM2-135M-Instruct
prompt="Explain in two sentences why the sky is blue."

echo "\$ faultbook-llm run $model '$prompt'"
"$1" run "$model" "$prompt"

echo
echo "\$ faultbook-llm run $model '$prompt' --max-tokens 10000"
status=0
"$1" run "$model" "$prompt" --max-tokens 10000 || status=$?
echo "(exit status $status)"
# ContextOverflow exits with 65. Anything else means that the demo itself is broken.
[ "$status" = 65 ]
