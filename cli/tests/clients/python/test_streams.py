import json

from langchain_core.messages import AIMessageChunk, convert_to_messages

from stage import call, data, refund, say, texts, tokens, until

MODES = ["values", "updates", "messages-tuple", "tasks", "checkpoints", "tools", "debug"]


def refunding(client, thread, mode):
    """A run's parts, and the four messages that it leaves."""
    parts = list(client.runs.stream(thread, "chat", input=call(refund(40)), stream_mode=mode))
    assert (parts[0].event, parts[0].data["run_id"]) == ("metadata", client.runs.list(thread)[0]["run_id"])
    return parts[1:], client.threads.get_state(thread)["values"]["messages"][-4:]


def test_values_repeat_the_whole_state_after_each_step(client, thread):
    earlier = client.runs.wait(thread, "chat", input=say("hi"))["messages"]
    parts, messages = refunding(client, thread, "values")
    assert [it["messages"] for it in data(parts, "values")] == [earlier + messages[:count] for count in [1, 2, 3, 4]]


def test_updates_name_the_node(client, thread):
    parts, (_, asked, result, answer) = refunding(client, thread, "updates")
    expected = [{"model": {"messages": [asked]}}, {"tools": {"messages": [result]}}, {"model": {"messages": [answer]}}]
    assert [(part.event, part.data) for part in parts] == [("updates", it) for it in expected]
    updates = data(client.runs.stream(None, "tally", input={"total": 1}, stream_mode="updates"), "updates")
    assert updates == [{"first": {"trail": "one"}}, {"second": {"trail": "two", "total": 2}}]


def test_chunks_add_up_to_the_messages_in_langchain(client, thread):
    parts, messages = refunding(client, thread, "messages-tuple")
    merged, nodes = {}, {}
    for chunk, about in data(parts, "messages"):
        name = chunk["id"]
        piece = AIMessageChunk(**chunk) if chunk["type"] == "AIMessageChunk" else convert_to_messages([chunk])[0]
        merged[name], nodes[name] = merged[name] + piece if name in merged else piece, about["langgraph_node"]
    assert [(it.id, it.content) for it in merged.values()] == [(it["id"], it["content"]) for it in messages[1:]]
    assert list(nodes.values()) == ["model", "tools", "model"]
    asked = merged[messages[1]["id"]]
    assert (asked.tool_calls, asked.usage_metadata) == (messages[1]["tool_calls"], messages[1]["usage_metadata"])


def test_messages_repeat_the_text_so_far_while_the_model_speaks(client, thread, gate):
    stream = client.runs.stream(thread, "chat", input=gate.input, stream_mode="messages")
    parts = until(
        stream, lambda parts: parts[-1].event == "messages/partial" and parts[-1].data[0]["content"] == "so far"
    )
    gate.open()
    parts += stream
    answer = client.threads.get_state(thread)["values"]["messages"][-1]
    assert (data(parts, "messages/partial")[-1], data(parts, "messages/complete")) == ([answer], [[answer]])
    assert [it[answer["id"]]["metadata"]["langgraph_node"] for it in data(parts, "messages/metadata")] == ["model"]


def test_each_task_starts_and_has_a_result(client, thread):
    parts, messages = refunding(client, thread, "tasks")
    starts, results = data(parts, "tasks")[::2], data(parts, "tasks")[1::2]
    assert [it["name"] for it in starts] == ["model", "tools", "model"]
    assert [it["id"] for it in starts] == [it["id"] for it in results]
    assert [it["result"] for it in results] == [{"messages": [it]} for it in messages[1:]]


def test_checkpoints_are_those_of_the_history(client):
    for agent, said, first in [("chat", call(refund(40)), "model"), ("tally", {"total": 1}, "__start__")]:
        thread = client.threads.create()["thread_id"]
        streamed = data(client.runs.stream(thread, agent, input=said, stream_mode="checkpoints"), "checkpoints")
        history = client.threads.get_history(thread)[-2::-1]
        # A graph chooses its first nodes only after its input.
        history[0]["next"] = [first]
        expected = [(it["checkpoint"], it["values"], it["next"]) for it in history]
        assert [(it["config"]["configurable"], it["values"], it["next"]) for it in streamed] == expected


def test_debug_wraps_tasks_and_checkpoints(client, thread):
    parts, _ = refunding(client, thread, ["debug", "tasks", "checkpoints"])
    assert [it["payload"] for it in data(parts, "debug")] == [part.data for part in parts if part.event != "debug"]
    assert {it["type"] for it in data(parts, "debug")} == {"task", "task_result", "checkpoint"}


def test_tools_start_and_end_or_fail(client, thread):
    events = data(
        client.runs.stream(thread, "chat", input=call(refund(40), ("bank__fail", {})), stream_mode="tools"), "tools"
    )
    told = {(it["name"], it["event"]): it.get("input", it.get("output", it.get("error"))) for it in events}
    assert told == {
        ("bank__refund", "on_tool_start"): {"order": 40},
        ("bank__refund", "on_tool_end"): "refunded 40",
        ("bank__fail", "on_tool_start"): {},
        ("bank__fail", "on_tool_error"): "no such account",
    }


def test_custom_events_are_streamed_and_notes_to_the_model_are_not(client, thread):
    client.store.put_item(["recalled"], "hobby", {"text": "Keeps bees"})
    parts = list(client.runs.stream(thread, "mindful", input=say("bees"), stream_mode=["custom", "values"]))
    assert ["hobby" in json.dumps(it) for it in data(parts, "custom")] == [True]
    assert texts(parts[-1].data) == ["bees", "re: bees"]


def test_a_subagent_streams_in_the_namespace_of_its_call(client, thread):
    options = {"input": call(("task", {"agent": "chat", "prompt": "dig"})), "stream_mode": ["values", "messages-tuple"]}
    assert {part.event for part in client.runs.stream(None, "lead", **options)} == {"metadata", "values", "messages"}
    parts = list(client.runs.stream(thread, "lead", stream_subgraphs=True, **options))
    namespace = "tools:" + parts[-1].data["messages"][1]["tool_calls"][0]["id"]
    assert [texts(it) for it in data(parts, f"values|{namespace}")] == [["dig"], ["dig", "re: dig"]]
    assert (tokens(parts, f"messages|{namespace}"), tokens(parts)) == ("re: dig", "re: dig")


def test_a_subgraph_streams_in_the_namespace_of_its_node(client, thread):
    options = {"input": say("hi"), "stream_mode": ["updates", "values"], "version": "v2"}
    assert not any(part["ns"] for part in client.runs.stream(None, "nested", **options))
    parts = list(client.runs.stream(thread, "nested", stream_subgraphs=True, **options))
    updates = [(part["ns"], *part["data"]) for part in parts if part["type"] == "updates"]
    assert updates == [(["inner:1"], "note"), (["inner:1"], "speak"), ([], "inner")]
    last = {
        tuple(part["ns"]): (texts(part["data"]), part["data"].get("trail"))
        for part in parts
        if part["type"] == "values"
    }
    assert last == dict.fromkeys([(), ("inner:1",)], (["hi", "re: hi"], ["deep"]))


def test_a_stream_resumes_after_any_of_its_events(client, thread):
    run = client.runs.create(thread, "chat", input=call(refund(40)), stream_mode=MODES)["run_id"]
    client.runs.join(thread, run)
    parts = list(client.runs.join_stream(thread, run))
    assert {part.event for part in parts} == {"metadata", "messages", *MODES} - {"messages-tuple"}
    assert tokens(parts) == "refunded 40"
    for index, part in enumerate(parts):
        rest = client.runs.join_stream(thread, run, last_event_id=part.id)
        assert [it[:2] for it in rest] == [it[:2] for it in parts[index + 1 :]], part


def test_a_stream_resumes_in_the_middle_of_an_answer(client, thread, gate):
    stream = client.runs.stream(thread, "chat", input=gate.input, stream_mode="messages-tuple", stream_resumable=True)
    parts = until(stream, lambda parts: tokens(parts) == "so far")
    stream.close()
    run = parts[0].data["run_id"]
    late = client.runs.join_stream(thread, run, stream_mode=["messages-tuple", "values"])
    seen = until(late, lambda parts: tokens(parts) == "so far")
    gate.open()
    assert tokens(client.runs.join_stream(thread, run, last_event_id=parts[-1].id)) == ", and the rest"
    assert tokens([*seen, *late]) == "so far, and the rest"
