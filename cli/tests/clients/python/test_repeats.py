"""Requests that come twice, late, or from someone who may make only a part of them."""

import httpx

from stage import URL, backstage, call, refund, refunds, refused, say, texts, unique

APPROVE = {"resume": {"decisions": [{"type": "approve"}]}}


def test_a_repeated_resume_does_not_answer_the_next_interrupt(client, thread):
    [first] = client.runs.wait(thread, "careful", input=call(("bank__transfer", {})))["__interrupt__"]
    options = {"command": APPROVE, "headers": {"Idempotency-Key": unique()}}
    [second] = client.runs.wait(thread, "careful", **options)["__interrupt__"]
    assert second["id"] != first["id"]
    assert client.runs.wait(thread, "careful", **options)["__interrupt__"] == [second]


def test_a_late_result_does_not_answer_another_call(client, thread):
    values = client.runs.wait(thread, "careful", input=call(("locate", {}), ("locate", {})))
    one, two = (it["id"] for it in values["messages"][1]["tool_calls"])
    client.runs.wait(thread, "careful", command={"resume": {one: "Paris"}})
    with refused(422, "no open interrupt"):
        client.runs.wait(thread, "careful", command={"resume": {one: "Paris"}})
    assert texts(client.runs.wait(thread, "careful", command={"resume": {two: "Rome"}}))[-1] == "Paris\nRome"


def test_a_breakpoint_takes_no_decision_and_no_update(client, thread):
    client.runs.wait(thread, "chat", input=call(refund(70)), interrupt_before=["tools"])
    for name, options in {
        "command.resume": {"command": {"resume": {"decisions": [{"type": "reject"}]}}},
        "command.update": {"command": {"update": {"notes": [1]}}},
        "input": {"input": {"messages": [], "notes": [1]}},
    }.items():
        with refused(422, name):
            client.runs.wait(thread, "chat", **options)
    assert (client.threads.get(thread)["status"], refunds(70)) == ("interrupted", [])


def test_a_queued_run_keeps_its_turn_when_an_interrupt_is_put_aside(client, thread, gate):
    client.runs.create(thread, "chat", input=gate.input)
    asking = client.runs.create(thread, "careful", input=call(refund(71)))
    client.runs.create(thread, "chat", input=say("queued"))
    gate.open()
    assert client.runs.join(thread, asking["run_id"])["__interrupt__"]
    values = client.runs.wait(thread, "chat", input=say("new"))
    assert (texts(values)[-4:], refunds(71)) == (["queued", "re: queued", "new", "re: new"], [])


def user(text):
    return {"role": "user", "content": text, "id": text}


def test_a_message_sent_again_outlasts_a_rollback(client, thread, gate):
    client.runs.create(thread, "chat", input={"messages": [user(gate.text)]})
    gate.reached()
    again = {"messages": [user(gate.text), user("two")]}
    values = client.runs.wait(thread, "chat", input=again, multitask_strategy="rollback")
    assert texts(values) == [gate.text, "two", "re: two"]


def test_a_message_sent_again_while_it_is_queued_is_added_once(client, thread, gate):
    client.runs.create(thread, "chat", input=gate.input)
    client.runs.create(thread, "chat", input={"messages": [user("one")]})
    last = client.runs.create(thread, "chat", input={"messages": [user("one"), user("two")]})
    gate.open()
    assert texts(client.runs.join(thread, last["run_id"]))[2:] == ["one", "re: one", "two", "re: two"]


def test_decisions_are_taken_whole_or_not_at_all(client, thread):
    tools = "[{ name: bank.refund, approval: required }, { name: bank.fail, approval: required, approvers: [user] }]"
    backstage("POST", "/agents", content=f"name: divided\nmodel: model/m\ntools: {tools}")
    asked = client.runs.wait(thread, "divided", input=call(refund(72), ("bank__fail", {})))["__interrupt__"]
    with refused(403, "approved only by"):
        client.runs.wait(thread, "divided", command={"resume": {"decisions": [{"type": "approve"}] * 2}})
    assert (client.threads.get_state(thread)["interrupts"], refunds(72)) == (asked, [])


def test_a_viewer_cannot_tie_a_waiting_run_to_its_connection(client, thread):
    client.runs.wait(thread, "careful", input=call(refund(73)))
    viewer = {"x-api-key": backstage("POST", "/keys", json={"role": "viewer"}).text}
    body = {"assistant_id": "careful", "on_disconnect": "cancel"}
    assert httpx.post(f"{URL}/threads/{thread}/runs", headers=viewer, json=body).status_code == 403
    assert texts(client.runs.wait(thread, "careful", command=APPROVE))[-1] == "refunded 73"


def test_reserved_metadata_and_long_selections_are_refused(client, thread):
    for key in ["longrun.variant", "langgraph.webhook"]:
        with refused(422, key):
            client.runs.create(thread, "chat", input=say("hi"), metadata={key: "lead"})
    with refused(422, "select"):
        client.threads.search(ids=[thread], select=["values"] * 33)
