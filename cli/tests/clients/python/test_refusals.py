import pytest

from stage import refused, say

SUBGRAPH = {"checkpoint_ns": "inner:1"}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("feedback_keys", {"feedback_keys": ["score"]}),
        ("langsmith_tracer", {"langsmith_tracing": {"project_name": "p"}}),
        ("command.goto", {"command": {"goto": "tools"}}),
        ("command.update", {"command": {"resume": 1, "update": {"a": 1}}, "input": None}),
        ("command.resume", {"command": {"resume": 1}}),
        ("multitask_strategy", {"after_seconds": 5, "multitask_strategy": "reject"}),
        ("multitask_strategy", {"multitask_strategy": "juggle"}),
        ("after_seconds", {"after_seconds": -1}),
        ("on_completion", {"on_completion": "delete"}),
        ("events", {"stream_mode": ["values", "events"]}),
        ("lifecycle", {"stream_mode": "lifecycle"}),
        ("config.max_concurrency", {"config": {"max_concurrency": 2}}),
        ("config.recursion_limit", {"config": {"recursion_limit": 0}}),
        ("checkpoint_ns", {"checkpoint": SUBGRAPH}),
        ("checkpoint_id", {"checkpoint_id": "1ef4a9b8-d7da-679a-a45a-872054341df2"}),
        ("interrupt_before", {"interrupt_before": ["nowhere"]}),
        ("interrupt_after", {"interrupt_after": ["nowhere"]}),
        ("webhook", {"webhook": "ftp://127.0.0.1/"}),
        ("colour", {"params": {"colour": "red"}}),
        ("input", {"input": None}),
        ("input.messages[0]", {"input": say([{"type": "file", "url": "data:,a"}])}),
        ("input.messages[0]", {"input": {"messages": [{"type": "remove", "id": "m"}]}}),
        ("input.messages[1]", {"input": {"messages": ["hi", {"role": "pirate", "content": "arr"}]}}),
    ],
)
def test_a_runs_option_is_refused_by_name(client, thread, name, options):
    with refused(422, name):
        list(client.runs.stream(thread, "chat", **{"input": say("hi"), **options}))
    assert client.runs.list(thread) == []


@pytest.mark.parametrize(
    ("name", "request_"),
    [
        ("delete_threads", lambda it, _: it.assistants.delete("chat", delete_threads=True)),
        ("recursion_limit", lambda it, _: it.assistants.create("chat", {"recursion_limit": 5})),
        ("xray", lambda it, _: it.assistants.get_graph("nested", xray=True)),
        ("graph_id", lambda it, _: it.assistants.update("chat", graph_id="lead")),
        ("supersteps", lambda it, _: it.threads.create(supersteps=[{"updates": [{"values": {}, "as_node": "model"}]}])),
        ("values", lambda it, _: it.threads.search(values={"a": 1})),
        ("values", lambda it, _: it.threads.count(values={"a": 1})),
        ("extract", lambda it, _: it.threads.search(extract={"last": "values.messages[-1]"})),
        ("select", lambda it, thread: it.threads.search(ids=[thread], select=["colour"])),
        ("limit", lambda it, _: it.threads.search(limit=0)),
        ("strategy", lambda it, thread: it.threads.prune([thread], strategy="keep_latest")),
        ("ttl.strategy", lambda it, _: it.threads.create(ttl={"ttl": 1, "strategy": "keep_latest"})),
        ("subgraphs", lambda it, thread: it.threads.get_state(thread, subgraphs=True)),
        ("checkpoint_ns", lambda it, thread: it.threads.get_state(thread, SUBGRAPH)),
        ("checkpoint_ns", lambda it, thread: it.threads.get_history(thread, checkpoint=SUBGRAPH)),
        ("select", lambda it, thread: it.threads.get_state(thread, select=["colour"])),
        ("as_node", lambda it, thread: it.threads.update_state(thread, {}, as_node="first")),
        ("metadata", lambda it, thread: it.http.patch(f"/threads/{thread}/state", json={"metadata": {"a": 1}})),
        ("stream_mode", lambda it, thread: list(it.threads.join_stream(thread))),
        ("run_ids", lambda it, _: it.runs.cancel_many()),
        ("multitask_strategy", lambda it, _: it.crons.create("chat", schedule="@daily", multitask_strategy="rollback")),
        ("schedule", lambda it, _: it.crons.create("chat", schedule="often", input=say("hi"))),
        ("timezone", lambda it, _: it.crons.create("chat", schedule="@daily", timezone="Mars", input=say("hi"))),
        ("index", lambda it, _: it.store.put_item(["a"], "k", {}, index=["text"])),
    ],
)
def test_another_option_is_refused_by_name(client, thread, name, request_):
    with refused(422, name):
        request_(client, thread)
