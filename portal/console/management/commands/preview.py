import json
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand

from federation.errors import ConferraError
from federation.imaging.display import render, to_png
from federation.imaging.files import read_file
from federation.imaging.reader import read_image
from portal.console.outputs import PngNames


class Command(BaseCommand):
    help = "Save each image file as the viewer first shows it, as an 8-bit PNG."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("files", nargs="+", metavar="FILE")
        parser.add_argument("--out", required=True, type=Path, metavar="DIR")
        parser.add_argument("--json", action="store_true", help="print one JSON object a file")

    def handle(self, *args: Any, files: list[str], out: Path, **options: Any) -> None:
        names = PngNames(out, list(map(Path, files)))
        unreadable = False
        for file in files:
            try:
                scan = read_image(read_file(Path(file))).scans[0]
            except ConferraError as error:
                unreadable, result = True, {"file": file, "reason": str(error)}
            else:
                png = names.new(Path(file))
                png.write_bytes(to_png(render(scan)))
                result = {"file": file, "png": str(png)}
            print(json.dumps(result) if options["json"] else ": ".join(result.values()), flush=True)
        if unreadable:
            sys.exit(1)
