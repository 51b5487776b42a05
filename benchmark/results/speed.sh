#!/usr/bin/env bash
# Every timing of a CPU in docs/speed.md. Run it from the repository's root, with nothing beside it.
# RIVALS holds univfd/, rine/ and ferretnet/, as `find-hf convert` writes them.
set -euo pipefail
tested=${TESTED:-data/corpus-test} rivals=${RIVALS:-models}
[ -d "$tested" ] || find-bench corpus "$tested" --split test
speed() { find-bench speed --output "benchmark/results/speed/$1.json" "${@:2}"; }

shipped() { speed "$1" --images "$tested" --model default --precision auto fp32 --seconds 15 --process-repeats 1; }
default() { shipped default; } # On a processor with bf16.
vnni() { shipped vnni; }       # On request, on a processor with VNNI and without bf16.
avx2() {                       # With everything after AVX2 switched off.
    ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2 MKL_ENABLE_INSTRUCTIONS=AVX2 \
        speed avx2 --images "$tested" --model default --seconds 15 --process-repeats 0
}
rivals() { speed rivals --images "$tested" --model default "$rivals"/{univfd,rine,ferretnet} --precision bf16 --seconds 5 --process-repeats 0; }
training() { speed training --of training --seconds 6; }
harness() { speed harness --of harness --repeats 2; }
table2() { speed table2 --method find dire lare2 --repeats 2 --process-repeats 0; }
for timing in ${@:-default avx2 rivals training harness table2}; do $timing; done
