"""Tells a client's server that a run has ended, signed as the Standard Webhooks specification has it."""

import asyncio
import base64
import hmac
import secrets
import time
from http import HTTPStatus

import msgspec

from leadhand.errors import Conflict
from leadhand.gateway.api import views
from leadhand.gateway.auth import kept_secret
from leadhand.settings import Settings
from leadhand.state.errands import Errand
from leadhand.store.feed import Subscription
from leadhand.subagents.team import Team
from leadhand.web.client import Web, WebError

ANSWER_SECONDS = 30


class Webhooks:
    def __init__(self, settings: Settings, web: Web) -> None:
        fresh = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
        given = settings.webhook_secret and settings.webhook_secret.get_secret_value()
        secret = given or kept_secret(settings.data_dir / "webhook_secret", fresh)
        self._key, self._web = base64.b64decode(secret.removeprefix("whsec_")), web

    async def deliver(self, team: Team, errand: Errand) -> None:
        body = await asyncio.to_thread(_payload, Subscription(team.state.id, team.log.feed, team), errand)
        now = str(int(time.time()))
        signature = base64.b64encode(hmac.digest(self._key, f"{errand.id}.{now}.".encode() + body, "sha256")).decode()
        headers = {
            "Content-Type": "application/json",
            "webhook-id": errand.id,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{signature}",
        }
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                status = await self._web.post(team.state.runs[errand.subject].request.webhook, body, headers)
        except TimeoutError:
            raise WebError(f"The receiver did not answer in {ANSWER_SECONDS} seconds.") from None
        if not 200 <= status < 300:
            raise (Conflict if status == HTTPStatus.GONE else WebError)(f"The receiver answered HTTP {status}.")


def _payload(subscription: Subscription, errand: Errand) -> bytes:
    state = subscription.read_until(lambda state: state.seq == errand.cause.seq)
    run = state.runs[errand.subject]
    more = {
        "values": views.final_values(state),
        "error": views.run_error(run),
        "working": bool(state.working),
        "run_started_at": views.timestamp(run.created_at),
        "run_ended_at": views.timestamp(run.updated_at),
        "webhook_sent_at": views.timestamp(time.time()),
    }
    return msgspec.json.encode({**views.run(state, run), **more})
