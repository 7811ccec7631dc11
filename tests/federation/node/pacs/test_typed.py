"""Settings, dates and addresses, as operators type them."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from federation.errors import ConferraError
from federation.node.pacs import settings
from federation.node.pacs.dates import span_of
from federation.node.pacs.query import Filters, Query
from federation.node.pacs.server import Server, connected, every_match
from federation.node.pacs.settings import Purpose
from federation.node.state import NodeState


@pytest.fixture(autouse=True)
def node(tmp_path, monkeypatch):
    monkeypatch.setenv("CONFERRA_HOME", str(tmp_path))
    NodeState(url="", credential="", secret="", hospital="North", folders={"chest": tmp_path}).save()


def test_the_receiver_is_off_until_it_has_a_title_and_a_sender():
    settings.add_inbox(" CHEST ", "chest", Purpose.ARCHIVE)
    assert settings.load().missing
    settings.allow_sender("PACS", "10.1.2.0/24")
    chosen = settings.load()
    assert not chosen.missing and chosen.address == "127.0.0.1" and chosen.unreachable
    calls = [("PACS", "10.1.2.9"), ("PACS", "10.1.3.9"), ("OTHER", "10.1.2.9")]
    assert [chosen.senders[0].is_calling(*call) for call in calls] == [True, False, False]


@pytest.mark.parametrize(
    ("change", "arguments", "cause"),
    [
        (settings.add_inbox, ("A" * 17, "chest", "archive"), "not an AE title"),
        (settings.add_inbox, ("A", "knee", "archive"), "does not serve"),
        (settings.add_inbox, ("A", "chest", "opinion"), "where opinions go"),
        (settings.allow_sender, ("A\\B", "127.0.0.1"), "not an AE title"),
        (settings.allow_sender, ("A", "pacs.example.org"), "not an IP address"),
        (settings.answer_to, ("A", "pacs:104", 104), "not a host name"),
        (settings.listen_on, ("127.0.0.1", "70000"), "not a port"),
    ],
)
def test_a_bad_setting_is_named_and_changes_nothing(change, arguments, cause):
    with pytest.raises(ConferraError, match=cause):
        change(*arguments)
    assert settings.load() == settings.Settings()


def test_an_opinion_title_does_not_turn_into_an_archive_title_unnoticed():
    settings.answer_to("PACS", "localhost", "104")
    settings.add_inbox("CHEST", "chest", Purpose.OPINION)
    with pytest.raises(ConferraError, match="in use"):
        settings.add_inbox("CHEST", "chest", Purpose.ARCHIVE)


def test_newer_settings_are_refused(tmp_path):
    (tmp_path / "pacs.json").write_text('{"format": 2}')
    with pytest.raises(ConferraError, match="newer"):
        settings.load()


@examples(derandomize=True, max_examples=30, suppress_health_check=["function_scoped_fixture"])
@given(st.dates(date(1950, 1, 1), date(2050, 1, 1)))
def test_a_date_is_read_rightly_or_refused(day):
    for form in ("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%d-%b-%Y"):
        assert span_of(day.strftime(form)) == (day, day)
    for form in ("%d/%m/%Y", "%m/%d/%Y"):
        if day.day > 12 or day.day == day.month:
            assert span_of(day.strftime(form)) == (day, day)
        else:
            with pytest.raises(ConferraError, match=str(day)):
                span_of(day.strftime(form))


def test_filters_hold_even_if_the_server_ignores_them():
    filters = Filters(Query(since="2023", until="Feb 2024", body_part="chest"), {"DX"})
    assert filters.searches[0]["StudyDate"] == "20230101-20240229"

    def admits(**tags):
        usual = {"Modality": "DX", "StudyDate": "20240229", "BodyPartExamined": "CHEST"}
        return filters.admit((usual | tags).get, if_absent=False)

    assert admits()
    assert not any([admits(StudyDate="20240301"), admits(Modality="MR"), admits(BodyPartExamined="")])


def test_a_server_that_caps_its_pages_is_read_to_the_end():
    matches = [{"00080018": {"Value": [f"1.{number}"]}} for number in range(7)]
    assert list(every_match(lambda limit, offset: matches[offset:][:3], "SOPInstanceUID")) == matches


@pytest.mark.parametrize(
    ("url", "cause"),
    [("http://pacs.example.org/web", "Plain HTTP"), ("https://me:secret@localhost/", "Leave logins out")],
)
def test_an_unsafe_address_is_refused_before_any_call(url, cause):
    with pytest.raises(ConferraError, match=cause.split()[0]) as refusal, connected(Server(url)):
        pass
    assert "secret" not in str(refusal.value)
