"""The cluster that `tests/it/api/langgraph` starts, and shorthand for talking to its scripted model."""

import json
import os
import uuid
from contextlib import contextmanager

import httpx
import pytest
from langgraph_sdk import get_sync_client

URL = os.environ["LONGRUN_URL"]
KEY = os.environ["LONGRUN_KEY"]
STAGEHAND = os.environ["STAGEHAND"]

_stagehand = httpx.Client(base_url=STAGEHAND, timeout=30)


def backstage(method, path, **options):
    response = _stagehand.request(method, path, **options)
    assert response.is_success, response.text
    return response


def connect(key=KEY):
    return get_sync_client(url=URL, api_key=key)


def login(role, **more):
    return connect(backstage("POST", "/keys", json={"role": role, **more}).text)


def unique():
    return uuid.uuid4().hex


def last_prompt():
    return backstage("GET", "/model/requests").json()[-1]["messages"]


def refunds(*orders):
    """Those of these orders that the bank has refunded, as often as it did."""
    made = backstage("GET", "/tools/refund/calls").json()
    return sorted(call["order"] for call in made if call["order"] in orders)


class Gate:
    """Its input has the model say `so far`, and `, and the rest` once it is open."""

    def __init__(self):
        self.name = unique()
        self.text = f"hold {self.name}"
        self.input = say(self.text)

    def reached(self, replies=1):
        backstage("GET", f"/gates/{self.name}/reached/{replies}")

    def open(self):
        backstage("POST", f"/gates/{self.name}/open")


def say(text):
    return {"messages": [{"role": "user", "content": text}]}


def call(*calls):
    """Has the model make these calls, and then repeat their results."""
    return say(json.dumps(calls))


def refund(order):
    return "bank__refund", {"order": order}


def texts(values):
    return [message["content"] for message in values["messages"]]


def data(parts, event):
    return [part.data for part in parts if part.event == event]


def tokens(parts, event="messages"):
    return "".join(chunk["content"] for chunk, _ in data(parts, event) if chunk["type"] == "AIMessageChunk")


def until(parts, is_last):
    """Reads a stream so far, and leaves it open."""
    read = []
    for part in parts:
        read.append(part)
        if is_last(read):
            return read
    pytest.fail(f"the stream ended after {read}")


@contextmanager
def refused(status, naming=""):
    with pytest.raises(httpx.HTTPStatusError) as raised:
        yield
    response = raised.value.response
    assert (response.status_code, naming in response.text) == (status, True), response.text
