import json
import re
import shutil

import numpy as np
import pytest
from django.core.management import call_command
from PIL import Image

from federation.data.synthetic import draw, synthetic_png, write_synthetic_set
from federation.data.tasks import built_in_task
from federation.errors import ConferraError
from tests.dicom_files import make_dicom

TASK = "xray-pneumonia"


def lines(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


@pytest.fixture
def film(tmp_path):
    file = tmp_path / "film.png"
    file.write_bytes(synthetic_png(np.repeat(draw(TASK, "pneumonia", 901).pixels, 2, axis=1)))
    return file


def test_simulate_writes_a_model_and_one_line_of_figures(synthetic_folder, tmp_path, capsys):
    write_synthetic_set(built_in_task(TASK), tmp_path / "test", images=10, seed=2)
    folders = ["--data", synthetic_folder(TASK), "--test", tmp_path / "test", "--out", tmp_path / "model"]
    call_command(
        "simulate",
        "--task",
        TASK,
        *folders,
        "--hospitals=100",
        "--skew=0.3",
        "--architecture=edge",
        "--json",
    )
    [result] = lines(capsys)
    assert min(result["accuracy"], result["auc"]) >= 0.9
    assert min(result["seconds"], result["bytes_sent"], result["bytes_received"]) > 0
    assert json.loads((tmp_path / "model" / "model.json").read_text())["cohort"]["hospitals"] == 100


def test_compare_reports_strategies_beside_the_baselines(synthetic_folder, tmp_path, capsys):
    write_synthetic_set(built_in_task(TASK), tmp_path / "test", images=20, seed=2)
    folders = ["--data", synthetic_folder(TASK), "--test", tmp_path / "test", "--out", tmp_path]
    quick = ["--architecture=edge", "--pixels=48", "--hospitals=2", "--each-alone", "--json"]
    call_command(
        "compare", "--task", TASK, *folders, *quick, "--strategies", "analytic", "ELM, selected-features=20"
    )
    pooled, alone, analytic, analytic_alone, elm, _ = lines(capsys)
    assert analytic_alone["auc"] == pytest.approx(alone["auc"], abs=0.02)
    assert (pooled["name"], alone["name"]) == ("pooled (edge, 48 px)", "local-only (edge, 48 px)")
    assert analytic["auc"] == pytest.approx(pooled["auc"], abs=0.02)
    assert (alone["models"], alone["bytes"]) == (2, 0)
    assert elm["bytes"] > 0
    assert (
        json.loads((tmp_path / "results.json").read_text())["results"][4]["plan"]["selected_features"] == 20
    )
    page = (tmp_path / "report.html").read_text()
    assert page.count("data:image/svg+xml") == 3
    assert "These are synthetic images" in page
    assert "Against analytic, on the same patients" in page


@pytest.mark.parametrize(
    ("written", "reason"),
    [("fedavg,knn", "separate strategies by spaces"), ("svm,kernal=cubic", "kernal"), ("fedsgd", "fedavg")],
)
def test_compare_names_a_bad_strategy_before_it_trains(tmp_path, written, reason):
    folders = ["--data=x", "--test=x", "--out", tmp_path]
    with pytest.raises(ConferraError, match=reason):
        call_command("compare", "--task", TASK, *folders, "--strategies", "analytic", written)


def test_simulate_names_a_bad_setting(tmp_path):
    with pytest.raises(ConferraError, match="rounds"):
        call_command("simulate", "--task", TASK, "--data=x", "--test=x", "--out", tmp_path, "--rounds=0")


def test_simulate_says_which_settings_cannot_count(tmp_path, capsys):
    command = "simulate", "--task", TASK, "--data=x", "--test=x", "--out", tmp_path
    with pytest.raises(ConferraError, match="from 0 to 9"):
        call_command(*command, "--strategy=hflm", "--centre=10")
    with pytest.raises(ConferraError):
        call_command(*command, "--rounds=7", "--pixels=64")
    assert re.findall("Warning.*", capsys.readouterr().err) == ["Warning: analytic does not use rounds."]


def test_predict_points_to_the_hospitals_own_models(synthetic_model, film, tmp_path):
    shutil.copytree(synthetic_model(), tmp_path / "hospital-2")
    with pytest.raises(ConferraError, match=r"such as .*hospital-2"):
        call_command("predict", "--model", tmp_path, film)


def test_predict_goes_on_past_a_bad_file(synthetic_model, film, tmp_path, capsys):
    (tmp_path / "bad.png").write_text("not an image")
    (tmp_path / "real.dcm").write_bytes(make_dicom(draw(TASK, "normal", 1).pixels, Modality="CR"))
    files = [tmp_path / "bad.png", film, tmp_path / "real.dcm", tmp_path / "absent.png"]
    with pytest.raises(SystemExit, match="1"):
        call_command(
            "predict",
            "--model",
            synthetic_model(),
            *files,
            "--explain=gradcam,saliency,lime",
            "--out",
            tmp_path,
            "--json",
        )
    bad, good, real, absent = lines(capsys)
    assert [each["status"] for each in (bad, real, absent)] == ["unreadable", "declined", "unreadable"]
    assert (bad["label"], bad["probabilities"], real["overlays"]) == (None, None, {})
    assert good["probabilities"]["pneumonia"] > 0.5
    assert good["overlays"].keys() == {"gradcam", "saliency", "lime"} <= good["seconds"].keys()
    assert {Image.open(path).size for path in good["overlays"].values()} == {Image.open(film).size}
    assert any("not a medical device" in note for note in good["notes"])


def test_predict_draws_a_crops_overlay_in_its_place_on_the_whole_image(synthetic_model, tmp_path, capsys):
    pixels = draw(TASK, "pneumonia", 901).pixels
    height, width = pixels.shape
    wide, file = np.pad(pixels, ((0, 0), (100, 0)), constant_values=90), tmp_path / "wide.png"
    file.write_bytes(synthetic_png(wide))
    options = [f"--crop=100,0,{width},{height}", "--explain=gradcam", "--out", tmp_path, "--json"]
    call_command("predict", "--model", synthetic_model(), file, *options)
    [result] = lines(capsys)
    changed = (np.array(Image.open(result["overlays"]["gradcam"])) != wide[..., None]).any(axis=2)
    assert changed[:, 100:].any() and not changed[:, :100].any()


def test_preview_overwrites_neither_an_input_nor_another_result(film, tmp_path, capsys):
    (tmp_path / "other").mkdir()
    twin, before = shutil.copy(film, tmp_path / "other"), film.read_bytes()
    call_command("preview", film, twin, "--out", tmp_path, "--json")
    results = [result["png"] for result in lines(capsys)]
    assert len({*results, str(film)}) == 3
    assert film.read_bytes() == before
    assert (np.array(Image.open(results[0])) == np.array(Image.open(film))).all()
