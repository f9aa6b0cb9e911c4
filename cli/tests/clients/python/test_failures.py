from concurrent.futures import ThreadPoolExecutor
from queue import Queue

import pytest

from stage import backstage, data, texts, tokens, until

MODES = ["messages-tuple", "values"]


def test_a_stream_outlives_its_worker_and_drops_the_abandoned_message(client, thread, gate):
    stream = client.runs.stream(thread, "chat", input=gate.input, stream_mode=MODES)
    abandoned = until(stream, lambda parts: tokens(parts) == "so far")[-1].data[0]["id"]
    backstage("POST", "/worker/kill")
    gate.reached(2)
    gate.open()
    rest = list(stream)

    removal, *chunks = (chunk for chunk, _ in data(rest, "messages"))
    assert (removal["type"], removal["id"]) == ("remove", abandoned)
    assert [texts(it) for it in data(rest, "values")] == [[gate.text], [gate.text, "so far, and the rest"]]
    assert {it["id"] for it in chunks} == {rest[-1].data["messages"][1]["id"]} != {abandoned}
    assert tokens(rest) == "so far, and the rest"


@pytest.mark.filterwarnings("ignore:Request failed, attempting reconnect")
def test_a_stream_and_a_wait_outlive_a_draining_api(client, thread, gate):
    options = {"input": gate.input, "on_disconnect": "cancel"}
    stream = client.runs.stream(thread, "chat", stream_mode=MODES, **options)
    parts = until(stream, lambda parts: tokens(parts) == "so far")
    with ThreadPoolExecutor() as pool:
        created = Queue()
        waited = pool.submit(client.runs.wait, None, "chat", on_run_created=created.put, **options)
        created.get()
        backstage("POST", "/api/drain")
        gate.open()
        parts += stream
        assert texts(waited.result()) == [gate.text, "so far, and the rest"]
    assert tokens(parts) == "so far, and the rest"
    assert [texts(it) for it in data(parts, "values")] == [[gate.text], [gate.text, "so far, and the rest"]]
    assert len(data(parts, "metadata")) == 1
