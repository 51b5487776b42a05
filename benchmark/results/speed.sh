#!/usr/bin/env bash
# Every measurement in docs/speed.md. Run it from the repository's root, with nothing beside it,
# after: find-bench sample data
set -euo pipefail
speed() { find-bench speed --output "benchmark/results/speed/$1.json" "${@:2}"; }

speed find --method find --model default --precision auto int8
# On a processor without bf16 and VNNI, that line, with --process-repeats 1, is stored as avx2.
speed training --of training --seconds 6
speed harness --of harness --repeats 2
speed table2 --method find dire lare2 --repeats 2 --process-repeats 0
python benchmark/results/scaling.py

data=(--data "${DATA:-data}/sample")
find-hf train "${data[@]}" --generator sd14 --recipe quick --precision fp32 --output runs/find --overwrite
for precision in fp32 bf16 int8; do
    find-bench run "${data[@]}" --model default runs/find --precision $precision --output runs/precision
done
find-bench agreement runs/precision  # Stored as precision/, or as precision-avx2/ with default in fp32 and int8 alone.
