#!/usr/bin/env bash
# Every timing in docs/speed.md. Run it from the repository's root, with nothing beside it.
set -euo pipefail
speed() { find-bench speed --output "benchmark/results/speed/$1.json" "${@:2}"; }

speed find --method find --model default --precision auto int8
speed training --of training --seconds 6 --repeats 3
speed harness --of harness --repeats 2
speed table2 --method find dire lare2 --repeats 2 --process-repeats 0
