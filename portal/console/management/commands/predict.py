import json
import sys
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand

from explain.methods import Method
from federation.errors import ConferraError
from federation.imaging.editing import Box
from federation.models.opinion import Status
from portal.console.outputs import PngNames, models_in


def _methods(written: str) -> list[Method]:
    try:
        return list(dict.fromkeys(Method(name.strip().lower()) for name in written.split(",")))
    except ValueError:
        raise ArgumentTypeError(f"choose from {','.join(Method)}") from None


def _box(written: str) -> Box:
    try:
        return Box(*map(int, written.split(",")))
    except (ValueError, TypeError):
        raise ArgumentTypeError("give X,Y,WIDTH,HEIGHT in whole pixels") from None


def _variable(written: str) -> tuple[str, str]:
    name, equals, value = written.partition("=")
    if not equals:
        raise ArgumentTypeError("give NAME=VALUE, such as age=63")
    return name.strip().lower(), value


def _one_patients(variables: list[tuple[str, str]], files: list[str]) -> dict[str, str]:
    if variables and len(files) > 1:
        raise ConferraError("--variable describes one patient, so give one file.")
    if len(dict(variables)) < len(variables):
        raise ConferraError("A variable is given twice.")
    return dict(variables)


class Command(BaseCommand):
    help = "Give a model's opinion on each image file."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("files", nargs="+", metavar="FILE")
        parser.add_argument("--model", required=True, type=Path, metavar="MODEL_DIR")
        parser.add_argument("--explain", type=_methods, default=[], help=f"any of {','.join(Method)}")
        parser.add_argument(
            "--out", type=Path, metavar="DIR", help="where the overlays and a detector's boxes go"
        )
        parser.add_argument("--label", help="the label to explain; default: the verdict, else the likeliest")
        parser.add_argument("--crop", type=_box, metavar="X,Y,W,H", help="judge this region only")
        parser.add_argument("--frame", type=int, metavar="N", help="the frame of a multi-frame file, from 1")
        parser.add_argument(
            "--variable",
            type=_variable,
            action="append",
            default=[],
            metavar="NAME=VALUE",
            help="one of the patient's clinical variables, if the model reads them; repeat it for each",
        )
        parser.add_argument("--json", action="store_true", help="print one JSON object a file")

    def handle(self, *args: Any, files: list[str], **options: Any) -> None:
        if options["explain"] and not options["out"]:
            raise ConferraError("--explain needs --out DIR for the overlays.")
        names = PngNames(options["out"], list(map(Path, files))) if options["out"] else None
        written = _one_patients(options["variable"], files)

        from federation.models.inference import Model
        from federation.reports.values import checked
        from portal.console.prediction import Predictor, as_text

        if (found := models_in(options["model"])) and options["model"] not in found:
            raise ConferraError(
                f"{options['model']} holds only hospitals' own models. Name one, such as {found[0]}."
            )
        model = Model.load(options["model"])
        values = checked(model.plan, written)
        predictor = Predictor(
            model, options["explain"], names, options["label"], options["crop"], options["frame"], values
        )
        unreadable = False
        for file in files:
            result = predictor.predict(file)
            unreadable |= result["status"] == Status.UNREADABLE
            print(json.dumps(result) if options["json"] else as_text(result), flush=True)
        if not options["json"]:
            print("", f"Model {model.version}.", *model.card.notes, sep="\n")
        if unreadable:
            sys.exit(1)
