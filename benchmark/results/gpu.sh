#!/usr/bin/env bash
# The GPU tests and timings. Run it from the repository's root, with nothing else on the GPU.
# It downloads nothing: the images are drawn here, and the weights are random, which costs the same.
# But an untrained model never stops early. To time `default` itself, set TESTED to a folder of real files.
# Each step is stopped at its limit, and the limits add up to under ten minutes.
# Arguments choose steps. OUTPUT names another file for the results, which has a line for each timing.
set -uo pipefail
output=${OUTPUT:-benchmark/results/speed/gpu.jsonl}

if ! python -c 'import sys, torch; sys.exit(not torch.cuda.is_available())'; then
    echo "PyTorch finds no CUDA device." >&2
    exit 2
fi
: >"$output" && record=$(mktemp) || exit 2
trap 'rm -f "$record"' EXIT

within() { timeout --kill-after 3 "$@"; }
speed() {
    within "$1" find-bench speed --output "$record" --device cuda --seconds 1 "${@:2}" &&
        cat "$record" >>"$output"
}
detector=(--recipe robust --no-pretrained)
[ -z "${TESTED:-}" ] || detector=(--model default --images "$TESTED")

tests() { FIND_HF_TEST_GPU=1 within 100 python -m pytest -q -rs -n 4 tests/test_gpu.py; }
default() { speed 70 "${detector[@]}" --repeats 2; }
default_compiled() { speed 90 "${detector[@]}" --repeats 2 --compile; }
paper() { speed 50 --recipe paper --no-pretrained --batch-size 512; }
paper_compiled() { speed 80 --recipe paper --no-pretrained --batch-size 512 --compile; }
training() { speed 60 --of training --no-pretrained; }
training_compiled() { speed 110 --of training --no-pretrained --compile --channels-last; }
# Only on request, since they would not fit in the ten minutes.
interfaces() { speed 300 --of interfaces --model fast default large --images "$TESTED" --count 1000 --repeats 1; }
table2() { speed 400 --method find dire lare2 --no-pretrained --batch-size 96 --repeats 2; }

failed=()
for step in ${@:-tests default default_compiled paper paper_compiled training training_compiled}; do
    $step || failed+=("$step")
done
if ((${#failed[@]})); then
    echo "Failed, or ran out of time: ${failed[*]}" >&2
    exit 1
fi
