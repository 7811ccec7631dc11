"""Nodes that speak the whole protocol, masks included, but have made-up sums in place of images."""

import asyncio
import itertools
import secrets
from concurrent.futures import ThreadPoolExecutor

import safetensors.torch
import torch
from websockets.asyncio.client import ClientConnection

from benchmarks.load.portal import TASK
from benchmarks.load.timing import LoadError, Notes, Visitor
from federation import protocol
from federation.calls import SEALED, STAMP, Call, Stage, codec_for, offer_of
from federation.messages import Tensors, digest_of, encode
from federation.node.link import PROGRESS_SECONDS
from federation.node.participant import read_request
from federation.plan import RunPlan
from federation.privacy.identity import Identity, new_secret
from federation.privacy.masking import Session
from federation.privacy.roll_call import RollCall
from federation.protocol import HEARTBEAT_SECONDS, Agenda, Enrolment, Heartbeat, Work
from federation.strategies.base import Question
from federation.strategies.catalogue import PHASES
from federation.strategies.census import Census

#: Apart from the event loop, where it would count as the other nodes' latency.
_computing = ThreadPoolExecutor(1)


def update_of(hospital: int, blank: Tensors) -> Tensors:
    """Whole numbers, whose sum is exact in any order. The squares are large enough for a variance."""
    random = torch.Generator().manual_seed(hospital)
    return {
        name: (torch.randint(1, 10, each.shape, generator=random) + 100 * ("squares" in name)).to(each.dtype)
        for name, each in sorted(blank.items())
    }


class LightNode:
    """It answers roll calls and the census. What the hub asks next shows the total that the hub found."""

    def __init__(self, url: str, hospital: int, code: str, notes: Notes) -> None:
        self._hospital, self._identity, credential = (
            hospital,
            Identity(new_secret()),
            secrets.token_urlsafe(32),
        )
        self._enrolment = Enrolment(code=code, credential=credential, keys=self._identity.public)
        headers = {"Authorization": f"Bearer {credential}", protocol.VERSION_HEADER: protocol.VERSION}
        self._hub, self._news, self._is_busy = Visitor(url, headers, notes), asyncio.Event(), False
        self._session: Session

    async def live(self) -> None:
        await self._hub.call("node: enrol", "POST", "/node/enrol", content=self._enrolment.model_dump_json())
        async with self._hub.socket("/node/socket") as socket, asyncio.TaskGroup() as tasks:
            tasks.create_task(self._beat(socket))
            tasks.create_task(self._work())
            async for _ in socket:
                self._news.set()
            raise LoadError("The portal closed a node's socket.")

    async def _beat(self, socket: ClientConnection) -> None:
        """As a node does: twice a second while its work moves on, and otherwise every five seconds."""
        was_busy = False
        for tick in itertools.count():
            if self._is_busy or was_busy or tick * PROGRESS_SECONDS % HEARTBEAT_SECONDS == 0:
                activity, percent = ("Working", tick % 100) if (was_busy := self._is_busy) else ("", 0)
                await socket.send(
                    Heartbeat(tasks=(TASK,), activity=activity, percent=percent).model_dump_json()
                )
            await asyncio.sleep(PROGRESS_SECONDS)

    async def _work(self) -> None:
        while await self._news.wait():
            self._news.clear()
            agenda = Agenda.model_validate(
                (await self._hub.call("node: ask for work", "GET", "/node/work")).json()
            )
            for work in agenda.work:
                if work.phase == Census.name or issubclass(PHASES[work.phase], RollCall):
                    self._is_busy = True
                    await self._do(work)
                    self._is_busy = False

    async def _do(self, work: Work) -> None:
        address = f"/node/assignments/{work.assignment}"
        request = (
            work.inline
            or (await self._hub.call("node: fetch a request", "GET", f"{address}/request")).content
        )
        if digest_of(request) != work.request:
            raise LoadError("A request does not match its digest.")
        stage, answer = await asyncio.wrap_future(_computing.submit(self._answer, work, request))
        headers = {protocol.DIGEST_HEADER: digest_of(answer)}
        await self._hub.call(
            f"node: send, {stage}", "PUT", f"{address}/update", content=answer, headers=headers
        )

    def _answer(self, work: Work, request: bytes) -> tuple[Stage, bytes]:
        call, question = read_request(safetensors.torch.load(request), work)
        return call.stage, encode(
            self._tensors(work.plan, call, question) | {STAMP: call.stamp(self._hospital)}
        )

    def _tensors(self, plan: RunPlan, call: Call, question: Question | None) -> Tensors:
        if call.stage is Stage.OFFER:
            self._session = Session.begin(call.session, call.peers, self._identity)
            return offer_of(self._session.offer(self._identity), [])
        if question is None:
            return {SEALED: self._session.reveal(call.asked)}
        update = update_of(self._hospital, question.blank(plan).tensors())
        if call.stage is Stage.PLAIN:
            return update
        codec = codec_for(plan, question, len(call.peers))
        codec.mask(sealed := codec.encode(update), self._session.masks(self._identity, call.offers_by_peer))
        return {SEALED: sealed}
