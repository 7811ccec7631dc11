from datetime import UTC, datetime
from unittest.mock import Mock
from uuid import uuid4

import pytest
import torch

from federation.calls import Call, Stage
from federation.data.tasks import built_in_task
from federation.messages import packed
from federation.node import membership
from federation.node.client import Hub, HubUnreachableError
from federation.node.link import Link
from federation.node.loop import WorkLoop
from federation.node.participant import Participant
from federation.node.state import NodeState
from federation.plan import RunPlan
from federation.protocol import Agenda, Policy, Work

TASK = built_in_task("xray-pneumonia")
DIGEST = "0" * 64


@pytest.mark.parametrize("is_hub_away", [False, True])
def test_a_nudge_during_work_is_not_lost_when_the_hub_is_away(tmp_path, monkeypatch, is_hub_away):
    monkeypatch.setenv("CONFERRA_HOME", str(tmp_path))
    state = NodeState.new("http://127.0.0.1:1")
    state.hospital, state.tasks_without_folder = "North", [TASK.name]
    state.save()
    membership.allow(TASK.name, Policy("masked"))
    work = Work(
        run=1,
        started=datetime.now(UTC),
        plan=RunPlan(task=TASK),
        assignment=uuid4(),
        round=1,
        phase="census",
        paused=False,
        request=DIGEST,
        backbone=DIGEST,
        pretrained={},
    )
    hub, agenda = Mock(Hub), Agenda(work=[work], runs=[])
    hub.agenda.side_effect = [agenda, HubUnreachableError("Away.") if is_hub_away else agenda]
    hub.tasks.return_value = {}
    call = Call(stage=Stage.OFFER, session=1, peers=(), asked=(), release=0)
    hub.request.return_value = packed(call=call.tensors())
    monkeypatch.setattr(Participant, "answer", lambda *_: ({"keys": torch.zeros(1)}, None))
    link = Link(hub)
    link.news.set()
    asks_again = WorkLoop(hub, link, Mock())._work_once()
    hub.send_update.assert_called_once()
    assert asks_again is is_hub_away
