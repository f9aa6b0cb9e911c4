from pathlib import Path

import pytest

from stage import Gate, backstage, connect


@pytest.fixture(scope="session")
def client():
    for agent in Path(__file__).with_name("agents.yaml").read_text().split("---\n"):
        backstage("POST", "/agents", content=agent)
    with connect() as client:
        yield client


@pytest.fixture
def thread(client):
    return client.threads.create()["thread_id"]


@pytest.fixture
def gate():
    gate = Gate()
    yield gate
    gate.open()
