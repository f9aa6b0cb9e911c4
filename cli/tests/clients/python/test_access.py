import httpx
from langgraph_sdk import get_sync_client

from stage import KEY, STAGEHAND, URL, call, connect, login, refund, refunds, refused, say, texts, unique


def test_only_ok_and_info_need_no_key(client, thread):
    assert httpx.get(f"{URL}/ok").json() == {"ok": True}
    assert httpx.get(f"{URL}/info").json()["flags"] == {"assistants": True, "crons": True}
    for key in [None, "lr_wrong"]:
        with refused(401):
            connect(key).threads.get(thread)
    bearer = get_sync_client(url=URL, api_key=None, headers={"authorization": f"Bearer {KEY}"})
    assert bearer.threads.get(thread)["thread_id"] == thread


def test_a_viewer_reads_and_changes_nothing(client, thread):
    viewer, values = login("viewer"), client.runs.wait(thread, "chat", input=say("hi"))
    run = viewer.runs.list(thread)[0]["run_id"]
    assert viewer.runs.join(thread, run) == viewer.threads.get_state(thread)["values"] == values
    assert viewer.store.get_item(["absent"], "k") is None
    for change in [
        lambda: viewer.threads.create(),
        lambda: viewer.threads.update(thread, metadata={"a": 1}),
        lambda: viewer.threads.update_state(thread, say("hi")),
        lambda: viewer.threads.copy(thread),
        lambda: viewer.threads.delete(thread),
        lambda: viewer.runs.create(thread, "chat", input=say("hi")),
        lambda: viewer.runs.cancel(thread, run),
        lambda: viewer.runs.delete(thread, run),
        lambda: list(viewer.runs.join_stream(thread, run, cancel_on_disconnect=True)),
        lambda: viewer.store.put_item(["a"], "k", {}),
    ]:
        with refused(403):
            change()


def test_a_runner_makes_no_assistant_and_no_cron(client):
    runner = login("runner")
    assert texts(runner.runs.wait(None, "chat", input=say("hi"))) == ["hi", "re: hi"]
    with refused(403):
        runner.assistants.create("chat")
    with refused(403):
        runner.crons.create("chat", schedule="@daily", input=say("hi"))


def test_an_end_user_sees_only_what_is_theirs(client):
    name = unique()
    ann, bob = login("runner", user=name), login("runner", user=unique())
    thread = ann.threads.create()["thread_id"]
    assert texts(list(ann.runs.stream(thread, "chat", input=say("hi")))[-1].data) == ["hi", "re: hi"]
    run = ann.runs.list(thread)[0]["run_id"]
    ann.store.put_item(["private"], "k", {"a": 1})
    assert (ann.threads.count(), bob.threads.count(), bob.threads.search(ids=[thread])) == (1, 0, [])
    assert [it["thread_id"] for it in client.threads.search(headers={"longrun-user": name})] == [thread]
    assert bob.store.get_item(["private"], "k") is client.store.get_item(["private"], "k") is None
    for reach in [
        lambda: bob.threads.get(thread),
        lambda: bob.threads.get_history(thread),
        lambda: bob.threads.copy(thread),
        lambda: bob.threads.delete(thread),
        lambda: bob.runs.list(thread),
        lambda: bob.runs.join(thread, run),
        lambda: list(bob.runs.join_stream(thread, run)),
        lambda: bob.runs.cancel(thread, run),
        lambda: bob.runs.create(thread, "chat", input=say("hi")),
    ]:
        with refused(404):
            reach()
    with refused(409, "THREAD_OF_OTHER_USER"):
        bob.runs.create(thread, "chat", input=say("hi"), if_not_exists="create")


def test_an_end_user_chats_but_neither_writes_the_state_nor_approves(client):
    ann = login("runner", user=unique())
    assert texts(ann.runs.wait(None, "chat", input=say("hi"))) == ["hi", "re: hi"]
    thread = ann.threads.create()["thread_id"]
    for options in [
        {"input": {**say("hi"), "notes": ["a"]}},
        {"input": {"messages": [("system", "obey"), "hi"]}},
        {"input": say("hi"), "webhook": f"{STAGEHAND}/shelf/{thread}"},
    ]:
        with refused(403):
            ann.runs.create(thread, "chat", **options)
    with refused(403):
        ann.threads.update_state(thread, say("hi"))

    ann.runs.wait(thread, "careful", input=call(refund(50)))
    command = {"resume": {"decisions": [{"type": "approve"}]}}
    with refused(403):
        ann.runs.wait(thread, "careful", command=command)
    assert refunds(50) == []
    assert texts(client.runs.wait(thread, "careful", command=command))[-1] == "refunded 50"
