#!/usr/bin/env bash
# Every timing of a CPU in docs/speed.md. Run it from the repository's root, with nothing beside it.
# PROCESSOR names the file for this kind of processor, such as avx2, vnni or bf16.
set -euo pipefail
tested=${TESTED:-data/val/corpus} processor=${PROCESSOR:-avx2}
[ -d "$tested" ] || find-bench corpus "$tested" --split val
speed() { find-bench speed --output "benchmark/results/speed/$1.json" "${@:2}"; }

interfaces() {
    speed "$processor" --of interfaces --images "$tested" --count 24 --repeats "${REPEATS:-1}" --process-repeats 0 \
        --model fast default large released:{univfd,rine-2,ferretnet-s}
    python benchmark/results/tradeoff.py "benchmark/results/speed/$processor.json"
}
starts() { speed starts --of interfaces --images "$tested" --count 1 --repeats 1; }
workers() { speed workers --of workers --images "$tested" --count 100 --seconds 0 --repeats 2; }
training() { speed training --of training --seconds 6; }
harness() { speed harness --of harness --repeats 2; }
table2() { speed table2 --method find dire lare2 --repeats 2; }
for timing in ${@:-interfaces starts workers training harness table2}; do $timing; done
