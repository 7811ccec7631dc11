"""`python -m federation.models.portable MODEL_FOLDER OUT_FOLDER`, which reports in lines of JSON."""

import json
import sys
from pathlib import Path

from federation.errors import ConferraError
from federation.models.inference import Model
from federation.models.portable.export import export


def _report(activity: str, done: int, total: int) -> None:
    print(json.dumps({"activity": activity, "percent": 100 * done // total}), flush=True)


def main() -> None:
    source, target = map(Path, sys.argv[1:])
    try:
        export(Model.load(source), target, _report)
    except ConferraError as error:
        print(json.dumps({"problem": str(error)}), flush=True)
        raise


if __name__ == "__main__":
    main()
