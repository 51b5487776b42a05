#!/usr/bin/env bash
# Every timing of a CPU in docs/speed.md. Run it from the repository's root, with nothing beside it.
set -euo pipefail
tested=${TESTED:-data/val/corpus}
[ -d "$tested" ] || find-bench corpus "$tested" --split val
speed() { find-bench speed --output "benchmark/results/speed/$1.json" "${@:2}"; }

shipped() { speed "$1" --images "$tested" --model fast default --precision auto fp32 --seconds 15 --process-repeats 1; }
default() { shipped default; } # On a processor with bf16.
vnni() { shipped vnni; }       # On request, on a processor with VNNI and without bf16.
avx2() {                       # On request, on a processor with neither.
    speed avx2 --images "$tested" --model fast default --seconds 8 --process-repeats 0
}
rivals() { speed rivals --images "$tested" --model default released:{univfd,rine-2,ferretnet-s} --precision bf16 --seconds 5 --process-repeats 0; }
training() { speed training --of training --seconds 6; }
harness() { speed harness --of harness --repeats 2; }
table2() { speed table2 --method find dire lare2 --repeats 2 --process-repeats 0; }
for timing in ${@:-default rivals training harness table2}; do $timing; done
