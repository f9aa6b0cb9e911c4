import pytest

from stage import call, refund, refused, say, texts, unique


def test_a_thread_keeps_metadata_of_any_type(client):
    metadata = {"text": "a", "number": 1, "list": [True, None], "map": {"a": 1.5}, "tricky": "json:1"}
    made = client.threads.create(metadata=metadata)
    assert (made["metadata"], made["status"], made["values"]) == (metadata, "idle", None)
    thread = made["thread_id"]
    assert client.threads.get(thread) == made
    assert client.threads.update(thread, metadata={"number": 2})["metadata"] == {**metadata, "number": 2}
    assert client.threads.update(thread, metadata={"text": "b"}, return_minimal=True) is None
    assert client.threads.get(thread)["metadata"]["text"] == "b"


def test_if_exists_decides_what_a_second_create_does(client):
    made = client.threads.create(thread_id=unique(), metadata={"n": 1})
    assert client.threads.create(thread_id=made["thread_id"], metadata={"n": 2}, if_exists="do_nothing") == made
    with refused(409):
        client.threads.create(thread_id=made["thread_id"])


def test_a_time_to_live_is_in_minutes(client):
    thread = client.threads.create(ttl=90)["thread_id"]
    assert client.threads.get(thread, include=["ttl"])["ttl"] == {"strategy": "delete", "ttl_minutes": 90}
    assert client.threads.update(thread, metadata={}, ttl={"ttl": 5})["ttl"]["ttl_minutes"] == 5


def test_a_thread_shows_its_values_and_its_graph(client, thread):
    values = client.runs.wait(thread, "chat", input=say("hi"))
    shown = client.threads.get(thread)
    assert (shown["values"], shown["metadata"]) == (values, {"graph_id": "chat", "assistant_id": "chat"})
    assert shown["updated_at"] > shown["created_at"]


def test_search_and_count_find_threads_by_status(client, gate):
    mine = {"batch": unique()}
    threads = {it: client.threads.create(metadata=mine)["thread_id"] for it in ["idle", "error", "interrupted", "busy"]}
    client.runs.wait(threads["error"], "chat", input=say("fail"), raise_error=False)
    client.runs.wait(threads["interrupted"], "careful", input=call(refund(1)))
    client.runs.create(threads["busy"], "chat", input=gate.input)
    for status, thread in threads.items():
        found = client.threads.search(metadata=mine, status=status)
        assert [(it["thread_id"], it["status"]) for it in found] == [(thread, status)]
        assert client.threads.count(metadata=mine, status=status) == 1
    assert client.threads.count(metadata=mine) == 4
    assert client.threads.count(metadata={**mine, "graph_id": "chat"}) == 2
    assert [it["status"] for it in client.threads.search(metadata=mine, sort_by="status", sort_order="asc")] == sorted(
        threads
    )


def test_search_sorts_pages_and_selects(client):
    batch = unique()
    mine = {"batch": [batch]}
    b, a, c = (client.threads.create(thread_id=batch + it, metadata=mine, graph_id="chat")["thread_id"] for it in "bac")
    client.runs.wait(b, "chat", input=say("hi"))

    def ids(**options):
        return [it["thread_id"] for it in client.threads.search(**{"metadata": mine, **options})]

    assert (ids(), ids(sort_order="asc"), ids(limit=1, offset=1)) == ([c, a, b], [b, a, c], [a])
    assert (ids(sort_by="thread_id", sort_order="asc"), ids(sort_by="updated_at", limit=1)) == ([a, b, c], [b])
    assert (ids(ids=[a, b, "absent"]), ids(metadata={**mine, "graph_id": "chat"})) == ([a, b], [c, a, b])
    [found] = client.threads.search(ids=[b], select=["values"])
    assert (list(found), texts(found["values"])) == (["values"], ["hi", "re: hi"])


def test_a_copy_goes_its_own_way(client):
    thread = client.threads.create(metadata={"n": 1})["thread_id"]
    values = client.runs.wait(thread, "chat", input=say("one"))
    copy = client.threads.copy(thread)
    assert (copy["values"], copy["metadata"]["n"]) == (values, 1)
    assert texts(client.runs.wait(copy["thread_id"], "chat", input=say("two"))) == ["one", "re: one", "two", "re: two"]
    assert client.threads.get(thread)["values"] == values


def test_deleting_a_busy_thread_stops_its_runs(client, thread, gate):
    runs = [client.runs.create(thread, "chat", input=gate.input) for _ in range(2)]
    gate.reached()
    client.threads.delete(thread)
    with refused(404):
        client.runs.get(thread, runs[1]["run_id"])


def test_prune_counts_the_threads_that_were_there(client, thread):
    assert client.threads.prune([thread, unique()]) == {"pruned_count": 1}
    assert client.threads.search(ids=[thread]) == []


@pytest.mark.parametrize("method", ["get", "delete", "copy", "get_state", "get_history"])
def test_a_missing_thread_is_not_found(client, method):
    with refused(404, "absent"):
        getattr(client.threads, method)("absent")
