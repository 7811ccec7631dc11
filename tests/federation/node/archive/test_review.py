import pytest

from federation.data.boxes import Box
from federation.data.tasks import built_in_task
from federation.errors import ConferraError
from federation.imaging import editing
from federation.node.archive import folders, pictures, review, search, training
from federation.node.archive.records import Claim, Origin, State
from federation.node.archive.search import Query
from tests.archived import XRAY, dicom, everything_in, pixels, png, write
from tests.e2e.processes import NODE, finished

MIXED = {
    "normal/50%.png": png(0),
    "normal/knee.dcm": dicom(1, BodyPartExamined="KNEE"),
    "pneumonia/named.dcm": dicom(2, BurnedInAnnotation="YES"),
    "new.png": png(3),
}


def named(archive, text, task=XRAY):
    [image] = search.find(archive, task, Query(text=text))
    return image


def test_only_passed_or_accepted_images_with_a_label_train(archive, begin_run):
    assert len(begin_run(MIXED).samples) == 1
    assert search.counts(archive, XRAY).by_reason == {"body-part": 1, "burned-in-text": 1}
    assert review.accept(archive, search.ids(archive, XRAY, Query(state=State.QUARANTINED))) == 1
    review.reject(archive, [named(archive, "%").id])
    assert [sample.entry.path.name for sample in begin_run().samples] == ["knee.dcm"]
    counts = search.counts(archive, XRAY)
    assert counts.by_state == dict.fromkeys(State, 1)
    assert (counts.unlabelled, counts.training, counts.patients) == (1, 1, 1)
    assert search.count(archive, XRAY, Query(modality="cr", label=0)) == 1


def test_blacked_out_text_leaves_the_disk_and_does_not_come_back(archive, begin_run, films, node_home):
    begin_run(MIXED)
    image = named(archive, "named")
    traces = [pixels(2)[:8].tobytes(), archive.cache.picture(image.picture)[:4].tobytes()]
    assert all(trace in everything_in(node_home) for trace in traces)
    review.black_out(archive, image.id, [editing.Box(0, 0, 64, 8)])
    (films / "pneumonia/named.dcm").rename(films / "pneumonia/moved.dcm")
    assert len(begin_run().samples) == 2
    assert not any(trace in everything_in(node_home) for trace in traces)
    shown = pictures.scan(archive, image.id).pixels
    assert shown[:8].max() < pixels(2).min() + 1
    assert (shown[8:] == pixels(2)[8:]).all()


def test_a_person_outranks_a_table_and_a_table_a_folder(archive, begin_run):
    [sample] = begin_run({"normal/a.dcm": dicom(0, PatientSex="F", PatientAge="030Y")}).samples

    def said():
        image = search.image(archive, sample.image)
        return image.label, image.origin, image.values

    review.set_table_claim(archive, XRAY, sample.image, Claim.of(XRAY, 1, values={"age": 31.0}))
    assert said() == (1, Origin.TABLE, {"age": 31, "sex": "female"})
    review.set_label(archive, [sample.image], 0)
    review.set_values(archive, sample.image, {"age": "32 years", "sex": ""})
    assert said() == (0, Origin.PERSON, {"age": 32})
    review.set_label(archive, [sample.image], None)
    assert said()[:2] == (1, Origin.TABLE)


def test_boxes_and_label_never_contradict(archive, films):
    task, box = built_in_task("ct-tumour-boxes"), Box(1, 0.5, 0.5, 0.2, 0.2)
    folders.sync(archive, task, write(films, {"a.png": png(0)}))
    for change, label, boxes in (
        (lambda: review.set_label(archive, [1], 1), 1, None),
        (lambda: review.set_boxes(archive, 1, [box]), 1, (box,)),
        (lambda: review.set_label(archive, [1], 0), 0, ()),
    ):
        change()
        assert (search.image(archive, 1).label, search.image(archive, 1).boxes) == (label, boxes)
    for bad in (box._replace(label=0), box._replace(width=float("nan")), box._replace(x=2)):
        with pytest.raises(ConferraError):
            review.set_boxes(archive, 1, [bad])


def test_a_slice_trains_once_it_has_a_region_which_outranks_its_box_file(archive, films, begin_run):
    task = built_in_task("ct-nsclc-progression")
    files = {"progression/a.png": png(0), "progression/b.png": png(1), "labels/a.txt": "0 .5 .5 .5 .5"}
    [boxed] = begin_run(files, task).samples
    for name in ("a.png", "b.png"):
        review.set_region(archive, named(archive, name, task).id, Box(0, 0.3, 0.3, 0.4, 0.4))
    marked = training.samples_of(archive, task)
    assert len(marked) == 2
    assert marked[0].picture != boxed.picture
    assert begin_run({"labels/a.txt": "0 .6 .6 .5 .5"}, task).samples == marked


def test_a_bad_request_changes_nothing(archive, begin_run):
    [sample] = begin_run({"normal/a.png": png(0)}).samples
    for request in (
        lambda: review.reject(archive, [sample.image, 10**30]),
        lambda: review.set_label(archive, [sample.image], 2),
        lambda: review.set_values(archive, sample.image, {"sex": "F", "age": "412"}),
        lambda: review.black_out(archive, sample.image, [editing.Box(60, 0, 10, 10)]),
    ):
        with pytest.raises(ConferraError):
            request()
    assert begin_run().samples == [sample]


def test_the_commands_review_and_withdraw(archive, node_home, films):
    def node(*arguments, status=0):
        result = finished(node_home, *arguments, program=NODE, status=status)
        return result.stderr if status else result.stdout

    folders.import_folder(archive, XRAY, write(films, MIXED))
    task = ("--task", XRAY.name)
    assert "a filter" in node("reject", *task, status=1)
    assert "burned-in text: 1" in node("accept", *task, "--state", "quarantined")
    node("accept", *task, "--reason", "burned-in-text", "--black-out", "0", "0", "20", "8")
    [line] = node("images", *task, "--search", "mrn2").splitlines()
    assert line.split("\t")[1:3] == ["accepted", "pneumonia"]
    assert "Images: 1." in node("withdraw", "MRN00002", "--yes")
    assert search.count(archive, XRAY) == 3
