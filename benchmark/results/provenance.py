"""How many of the corpus's images declare their origin.

    python benchmark/results/provenance.py CORPUS [TRUST_LIST.pem]

CORPUS is the folder with `labels.csv`. It exits with 1 if a real image declares a generator.
"""

import csv
import sys
from collections import Counter, defaultdict
from pathlib import Path

from find_hf.images import ProvenanceReader, peek


def main(corpus: Path, trust_list: str | None = None) -> int:
    reader = ProvenanceReader(trust_list)
    with (corpus / "labels.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    declared: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        with peek(corpus / row["path"]) as image:
            found = reader.read(corpus / row["path"], image)
        if found and found.declares:
            state = f", intact: {found.intact}, {found.problem or 'trusted'}" if found.signed else ""
            declared[row["label"]][f"{found.declares} ({found.source}{state})"] += 1
            if row["label"] == "real":
                print(f"{row['path']} is labelled real, and {found}", file=sys.stderr)
    for label, count in Counter(row["label"] for row in rows).items():
        total = declared[label].total()
        print(f"{label}: {total} of {count} images ({total / count:.1%}) declare a generator")
        for kind, number in declared[label].most_common():
            print(f"  {number:5} {kind}")
    return int(bool(declared["real"]))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:]))
