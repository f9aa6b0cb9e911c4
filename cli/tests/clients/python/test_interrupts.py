import json

import pytest

from stage import call, data, refund, refunds, refused, say, texts

APPROVE = {"type": "approve"}


def decide(*decisions):
    return {"resume": {"decisions": decisions}}


def test_an_approval_shows_everywhere_and_the_same_run_goes_on(client, thread):
    parts = list(client.runs.stream(thread, "careful", input=call(refund(30)), stream_mode=["values", "updates"]))
    [interrupt] = data(parts, "updates")[-1]["__interrupt__"]
    [action] = interrupt["value"]["action_requests"]
    assert (action["name"], action["args"]) == refund(30)
    review = {"action_name": "bank__refund", "allowed_decisions": ["approve", "edit", "reject"]}
    assert interrupt["value"]["review_configs"] == [review]
    [run], state, shown = (
        client.runs.list(thread, status="interrupted"),
        client.threads.get_state(thread),
        client.threads.get(thread),
    )
    assert (state["next"], state["interrupts"], state["tasks"][0]["interrupts"]) == (
        ["tools"],
        [interrupt],
        [interrupt],
    )
    assert (shown["status"], list(shown["interrupts"].values())) == ("interrupted", [[interrupt]])
    assert (
        client.runs.join(thread, run["run_id"])
        == data(parts, "values")[-1]
        == {**state["values"], "__interrupt__": [interrupt]}
    )
    assert data(client.runs.join_stream(thread, run["run_id"]), "values") == data(parts, "values")
    assert refunds(30) == []

    resumed = list(client.runs.stream(thread, "careful", command=decide(APPROVE), checkpoint=state["checkpoint"]))
    assert resumed[0].data["run_id"] == run["run_id"]
    assert [len(it["messages"]) for it in data(resumed, "values")] == [2, 3, 4]
    assert (texts(resumed[-1].data)[-1], refunds(30)) == ("refunded 30", [30])
    assert [it["status"] for it in client.runs.list(thread)] == ["success"]
    with refused(409, "command.resume"):
        client.runs.wait(thread, "careful", command=decide(APPROVE))


def test_the_calls_of_one_step_are_decided_together(client, thread):
    [interrupt] = client.runs.wait(thread, "careful", input=call(refund(31), refund(32), refund(33)))["__interrupt__"]
    assert [it["args"]["order"] for it in interrupt["value"]["action_requests"]] == [31, 32, 33]

    def edit(order, name="bank__refund"):
        return {"type": "edit", "edited_action": {"name": name, "args": {"order": order}}}

    for wrong in [[APPROVE], [APPROVE, APPROVE, {"type": "respond"}], [APPROVE, APPROVE, edit(1, "other")]]:
        with refused(422, "command.resume"):
            client.runs.wait(thread, "careful", command=decide(*wrong))
    assert client.threads.get_state(thread)["interrupts"] == [interrupt]

    values = client.runs.wait(
        thread, "careful", command=decide(APPROVE, edit(34), {"type": "reject", "message": "too old"})
    )
    calls = [it["id"] for it in values["messages"][1]["tool_calls"]]
    approved, edited, rejected = (
        it["content"] for it in sorted(values["messages"][2:5], key=lambda it: calls.index(it["tool_call_id"]))
    )
    assert (approved, "refunded 34" in str(edited), "too old" in rejected) == ("refunded 31", True, True)
    assert refunds(31, 32, 33, 34) == [31, 34]


@pytest.mark.parametrize(("answer", "read"), [("blue", "blue"), (False, "false"), ({"a": 1}, '{"a":1}')])
def test_a_question_takes_any_answer(client, thread, answer, read):
    asked = {"question": "Which?", "options": ["red", "blue"]}
    [interrupt] = client.runs.wait(thread, "careful", input=call(("ask_user", asked)))["__interrupt__"]
    assert interrupt["value"] == asked
    run = client.runs.create(thread, "careful", command={"resume": answer}, strict_resume=True)
    assert run["status"] != "interrupted"
    assert texts(client.runs.join(thread, run["run_id"]))[-1] == read


def test_a_client_tool_is_resumed_with_its_result(client, thread):
    values = client.runs.wait(thread, "careful", input=call(("locate", {})))
    asked = {"id": values["messages"][1]["tool_calls"][0]["id"], "name": "locate", "args": {}}
    assert values["__interrupt__"][0]["value"] == {"type": "tool", "tool_call": asked}
    assert texts(client.runs.wait(thread, "careful", command={"resume": {asked["id"]: "Paris"}}))[-1] == "Paris"


def test_an_unknown_outcome_is_repeated_or_told(client, thread):
    [first] = client.runs.wait(thread, "careful", input=call(("bank__transfer", {})))["__interrupt__"]
    assert first["value"]["review_configs"][0]["allowed_decisions"] == ["approve", "reject", "respond"]
    [second] = client.runs.wait(thread, "careful", command=decide(APPROVE))["__interrupt__"]
    assert second["id"] != first["id"]
    assert (
        texts(client.runs.wait(thread, "careful", command=decide({"type": "respond", "message": "it went"})))[-1]
        == "it went"
    )


def test_several_interrupts_are_answered_by_id_and_then_a_node_pauses(client, thread):
    colour, size = client.runs.wait(thread, "survey", input=say("go"))["__interrupt__"]
    assert colour["value"] == {"question": "Which colour?", "options": ["red", "blue"]}
    assert [task["name"] for task in client.threads.get_state(thread)["tasks"]] == ["colour", "size"]
    with refused(422, "map by id"):
        client.runs.wait(thread, "survey", command={"resume": "red"})
    *_, last = client.runs.stream(thread, "survey", command={"resume": {size["id"]: "large"}})
    assert last.data["__interrupt__"] == [colour]
    assert client.threads.get_state(thread)["next"] == ["colour"]

    [pause] = client.runs.wait(thread, "survey", command={"resume": {colour["id"]: "red"}})["__interrupt__"]
    assert pause["value"]["review_configs"] == [{"action_name": "send", "allowed_decisions": ["approve", "reject"]}]
    values = client.runs.wait(thread, "survey", command=decide(APPROVE))
    assert (values["colour"], values["size"], values["sent"]) == ("red", "large", "red")


def test_a_subagents_approval_interrupts_its_parent(client, thread):
    task = "task", {"agent": "careful", "prompt": json.dumps([refund(35)])}
    *_, last = client.runs.stream(thread, "lead", input=call(task))
    assert last.data["__interrupt__"][0]["value"]["action_requests"][0]["args"] == {"order": 35}
    assert client.threads.count(status="interrupted") == len(client.threads.search(status="interrupted", limit=100))
    assert client.threads.search(ids=[thread], status="interrupted")[0]["status"] == "interrupted"
    *_, last = client.runs.stream(thread, "lead", command=decide(APPROVE))
    assert texts(last.data)[-1] == "refunded 35"


@pytest.mark.parametrize(
    ("breakpoints", "stops"),
    [
        ({"interrupt_before": ["tools"]}, [(2, ["tools"])]),
        ({"interrupt_before": ["agent"]}, [(1, ["model"]), (3, ["model"])]),
        ({"interrupt_before": "*"}, [(1, ["model"]), (2, ["tools"]), (3, ["model"])]),
        ({"interrupt_after": ["tools"]}, [(3, ["model"])]),
        ({"interrupt_after": ["model"]}, [(2, ["tools"])]),
    ],
)
def test_breakpoints_stop_an_agent_until_a_run_without_input(client, thread, breakpoints, stops):
    values = client.runs.wait(thread, "chat", input=call(refund(36)), **breakpoints)
    for stop in stops:
        state = client.threads.get_state(thread)
        assert ((len(values["messages"]), state["next"]), state["values"], state["interrupts"]) == (stop, values, [])
        assert client.threads.get(thread)["status"] == "interrupted"
        values = client.runs.wait(thread, "chat", **breakpoints)
    assert (texts(values)[-1], [run["status"] for run in client.runs.list(thread)]) == ("refunded 36", ["success"])


@pytest.mark.parametrize("breakpoints", [{"interrupt_before": ["second"]}, {"interrupt_after": ["first"]}])
def test_breakpoints_stop_a_graph_between_nodes(client, thread, breakpoints):
    parts = client.runs.stream(thread, "tally", input={"total": 1}, stream_mode="updates", **breakpoints)
    assert data(parts, "updates") == [{"first": {"trail": "one"}}, {"__interrupt__": []}]
    state = client.threads.get_state(thread)
    assert (state["values"]["trail"], state["next"]) == (["one"], ["second"])
    assert client.runs.wait(thread, "tally")["trail"] == ["one", "two"]


def test_a_resume_may_repeat_its_options_but_not_change_them(client, thread):
    options = {"context": {"plan": "gold", "n": 1}, "metadata": {"n": 1}, "config": {"recursion_limit": 9}}
    client.runs.wait(thread, "careful", input=call(refund(37)), **options)
    changes = {"context": {"plan": "tin"}, "metadata": {"n": 2}, "interrupt_before": ["model"], "after_seconds": 5}
    for name, value in changes.items():
        with refused(422, name):
            client.runs.wait(thread, "careful", command=decide(APPROVE), **{name: value})
    with refused(422, "assistant_id"):
        client.runs.wait(thread, "chat", command=decide(APPROVE))
    assert texts(client.runs.wait(thread, "careful", command=decide(APPROVE), **options))[-1] == "refunded 37"


@pytest.mark.parametrize("strategy", [None, "reject"])
def test_new_input_puts_an_interrupt_aside(client, thread, strategy):
    client.runs.wait(thread, "careful", input=call(refund(38)))
    values = client.runs.wait(thread, "careful", input=say("never mind"), multitask_strategy=strategy)
    assert [it["type"] for it in values["messages"]] == ["human", "ai", "tool", "human", "ai"]
    assert (texts(values)[-1], refunds(38)) == ("re: never mind", [])
    assert (client.threads.get(thread)["status"], client.threads.get_state(thread)["interrupts"]) == ("idle", [])
