from itertools import pairwise

from stage import call, last_prompt, refund, refunds, refused, say, texts


def test_a_new_thread_has_no_state_and_no_history(client, thread):
    state = client.threads.get_state(thread)
    assert (state["values"], state["next"], state["tasks"]) == ({"messages": []}, [], [])
    assert client.threads.get_history(thread) == []


def test_history_has_a_checkpoint_for_each_step(client, thread):
    values = client.runs.wait(thread, "chat", input=call(refund(10)))
    history = client.threads.get_history(thread)
    assert (history[0], history[0]["values"]) == (client.threads.get_state(thread), values)
    steps = [(len(it["values"]["messages"]), it["next"], it["metadata"]["source"]) for it in history]
    assert steps == [
        (4, [], "loop"),
        (3, ["model"], "loop"),
        (2, ["tools"], "loop"),
        (1, ["model"], "input"),
        (0, ["__start__"], "input"),
    ]
    for later, earlier in pairwise(history):
        assert later["parent_checkpoint"] == earlier["checkpoint"]
        assert later["metadata"]["step"] > earlier["metadata"]["step"]
    for state in history:
        assert client.threads.get_state(thread, state["checkpoint"]) == state
        assert client.threads.get_state(thread, checkpoint_id=state["checkpoint"]["checkpoint_id"]) == state


def test_history_is_paged_and_filtered(client, thread):
    for text in ["one", "two"]:
        client.runs.wait(thread, "chat", input=say(text))
    history = client.threads.get_history(thread)
    second = history[1]["checkpoint"]
    assert client.threads.get_history(thread, limit=2, before=second) == history[2:4]
    assert client.threads.get_history(thread, limit=2, before=second["checkpoint_id"]) == history[2:4]
    assert client.threads.get_history(thread, checkpoint=second) == [history[1]]
    assert client.threads.get_history(thread, metadata={"run_id": client.runs.list(thread)[0]["run_id"]}) == history[:2]
    assert client.threads.get_history(thread, limit=1, select=["next"]) == [{"next": []}]
    assert client.threads.get_state(thread, select=["next", "values"]) == {"next": [], "values": history[0]["values"]}


def test_a_graph_has_a_checkpoint_for_each_super_step_and_goes_on_from_one(client, thread):
    values = client.runs.wait(thread, "tally", input={"total": 5})
    assert (values["total"], values["trail"]) == (7, ["one", "two"])
    history = client.threads.get_history(thread)
    steps = [(it["values"].get("total"), it["values"].get("trail", []), it["next"]) for it in history]
    assert steps == [(7, ["one", "two"], []), (5, ["one"], ["second"]), (5, [], ["first"]), (None, [], ["__start__"])]

    again = client.runs.wait(thread, "tally", checkpoint=history[1]["checkpoint"])
    assert (again["total"], again["trail"]) == (7, ["one", "two"])
    changed = client.threads.update_state(thread, {"total": 10}, checkpoint=history[1]["checkpoint"])
    again = client.runs.wait(thread, "tally", checkpoint=changed["checkpoint"])
    assert (again["total"], again["trail"]) == (17, ["one", "two"])


def test_a_run_without_input_finishes_a_graph_and_never_repeats_it(client, thread):
    client.runs.wait(thread, "tally", input={"total": 1}, interrupt_before=["second"])
    client.runs.cancel(thread, client.runs.list(thread)[0]["run_id"], wait=True)
    assert client.runs.wait(thread, "tally")["trail"] == ["one", "two"]
    with refused(422, "input"):
        client.runs.wait(thread, "tally")


def test_a_graph_is_changed_at_a_breakpoint_once_its_run_is_cancelled(client, thread):
    client.runs.wait(thread, "tally", input={"total": 1}, interrupt_before=["second"])
    stopped = client.threads.get_state(thread)["checkpoint"]
    client.runs.cancel(thread, client.runs.list(thread)[0]["run_id"], wait=True)
    client.threads.update_state(thread, {"total": 10}, checkpoint=stopped)
    values = client.runs.wait(thread, "tally")
    assert (values["total"], values["trail"]) == (13, ["one", "two"])


def test_an_update_goes_through_the_reducers(client, thread):
    client.runs.wait(thread, "chat", input={**say("hi"), "notes": ["a"]})
    updated = client.threads.update_state(thread, {"notes": ["b"], "messages": [("ai", "PS")]}, as_node="model")
    state = client.threads.get_state(thread)
    assert (texts(state["values"]), state["values"]["notes"]) == (["hi", "re: hi", "PS"], ["a", "b"])
    assert (state["checkpoint"], state["metadata"]["source"]) == (updated["checkpoint"], "update")
    assert [it["metadata"]["source"] for it in client.threads.get_history(thread, limit=2)] == ["update", "loop"]


def test_an_update_seeds_a_thread_and_replaces_a_message_by_its_id(client, thread):
    for text in ["draft", "final"]:
        client.threads.update_state(thread, {"messages": [{"type": "human", "content": text, "id": "m"}]})
    assert texts(client.runs.wait(thread, "chat", input=say("go"))) == ["final", "go", "re: go"]
    assert "draft" not in str(last_prompt())


def test_a_run_without_input_answers_what_an_update_wrote(client, thread):
    client.threads.update_state(thread, say("hi"))
    assert texts(client.runs.wait(thread, "chat")) == ["hi", "re: hi"]


def test_a_busy_thread_takes_no_update(client, thread, gate):
    client.runs.create(thread, "chat", input=gate.input)
    gate.reached()
    assert client.threads.get_state(thread)["next"] == ["model"]
    with refused(409):
        client.threads.update_state(thread, {"notes": ["late"]})


def test_an_edit_branches_from_the_parent_checkpoint(client, thread):
    for text in ["one", "two"]:
        client.runs.wait(thread, "chat", input=say(text), checkpoint=client.threads.get_state(thread)["checkpoint"])
    old, asked, fork, _, empty = client.threads.get_history(thread)
    edited = client.runs.wait(thread, "chat", input=say("deux"), checkpoint=asked["parent_checkpoint"])
    assert texts(edited) == ["one", "re: one", "deux", "re: deux"]
    assert [it["content"] for it in last_prompt()[1:]] == ["one", "re: one", "deux"]
    history = client.threads.get_history(thread)
    assert (history[1]["parent_checkpoint"], history[2:4]) == (fork["checkpoint"], [old, asked])

    back = client.runs.wait(thread, "chat", input=say("three"), checkpoint_id=old["checkpoint"]["checkpoint_id"])
    assert texts(back) == ["one", "re: one", "two", "re: two", "three", "re: three"]
    first = client.runs.wait(thread, "chat", input=say("un"), config={"configurable": empty["checkpoint"]})
    assert texts(first) == ["un", "re: un"]


def test_a_checkpoint_without_input_regenerates_and_calls_no_tool_again(client, thread):
    first = client.runs.wait(thread, "chat", input=call(refund(11)))["messages"]
    for state in client.threads.get_history(thread)[1:3]:
        again = client.runs.wait(thread, "chat", checkpoint=state["checkpoint"])["messages"]
        assert (again[:3], [it["content"] for it in again[3:]]) == (first[:3], ["refunded 11"])
        assert again[3]["id"] != first[3]["id"]
    assert refunds(11) == [11]


def test_a_failure_shows_in_the_state_and_a_run_without_input_goes_on(client, thread):
    client.runs.wait(thread, "chat", input=call(refund(12)), config={"recursion_limit": 1}, raise_error=False)
    assert "step_limit" in client.threads.get_state(thread)["tasks"][0]["error"]
    assert (texts(client.runs.wait(thread, "chat"))[2:], refunds(12)) == (["refunded 12"] * 2, [12])
    assert client.threads.get_state(thread)["tasks"] == []


def test_input_that_the_model_refuses_is_taken_back(client, thread):
    values = client.runs.wait(thread, "chat", input=say("hi"))
    client.runs.wait(thread, "chat", input=say("fail"), raise_error=False)
    state = client.threads.get_state(thread)
    assert (state["values"], "told to fail" in state["tasks"][0]["error"]) == (values, True)
    assert [len(it["values"]["messages"]) for it in client.threads.get_history(thread)] == [2, 1, 0]
