import pytest
from langchain_core.load import dumpd
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
    message_to_dict,
)

from stage import call, last_prompt, refused, say, texts

IMAGE = "data:image/png;base64,Y2hhcnQ="


@pytest.mark.parametrize(
    "messages",
    [
        "hi",
        ["hi"],
        [("user", "hi")],
        {"role": "user", "content": "hi"},
        [{"role": "human", "content": "hi"}],
        [{"type": "human", "content": [{"type": "text", "text": "hi"}]}],
        [{"role": "user", "content": ["hi"]}],
        [HumanMessage("hi")],
        [dumpd(HumanMessage("hi"))],
        [message_to_dict(HumanMessage("hi"))],
    ],
)
def test_a_message_comes_in_any_form(client, messages):
    values = client.runs.wait(None, "chat", input={"messages": messages})
    assert [(it["type"], it["content"]) for it in values["messages"]] == [("human", "hi"), ("ai", "re: hi")]


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image_url", "image_url": {"url": IMAGE}},
        {"type": "image_url", "image_url": IMAGE},
        {"type": "image", "url": IMAGE},
        {"type": "image", "base64": "Y2hhcnQ=", "mime_type": "image/png"},
        {"type": "image", "source_type": "base64", "data": "Y2hhcnQ=", "mime_type": "image/png"},
        {"type": "image", "source": {"type": "base64", "data": "Y2hhcnQ=", "media_type": "image/png"}},
    ],
)
def test_an_image_reaches_the_model(client, block):
    text = {"type": "text", "text": "look"}
    values = client.runs.wait(None, "chat", input=say([text, block]))
    assert (
        texts(values)[0] == last_prompt()[-1]["content"] == [text, {"type": "image_url", "image_url": {"url": IMAGE}}]
    )


def test_a_tools_image_is_a_block(client):
    result = client.runs.wait(None, "chat", input=call(("bank__chart", {})))["messages"][2]
    assert (result["name"], result["content"]) == ("bank__chart", [{"type": "image_url", "image_url": {"url": IMAGE}}])


def test_a_conversation_is_carried_over_and_read_back_by_langchain(client, thread):
    past = [
        SystemMessage("Be brief.", id="s"),
        HumanMessage("refund 1", id="h"),
        AIMessage("", id="a", tool_calls=[{"id": "c", "name": "bank__refund", "args": {"order": 1}}]),
        ToolMessage("no", id="t", tool_call_id="c", status="error"),
        AIMessage("It failed.", id="b"),
        HumanMessage("why", id="w"),
    ]
    *read, answer = convert_to_messages(client.runs.wait(thread, "chat", input={"messages": past})["messages"])
    assert [(it.type, it.id, it.content) for it in read] == [(it.type, it.id, it.content) for it in past]
    assert (read[2].tool_calls, read[3].status, answer.content) == (past[2].tool_calls, "error", "re: why")
    assert [it["role"] for it in last_prompt()[-5:]] == ["user", "assistant", "tool", "assistant", "user"]


def test_messages_that_the_thread_has_are_left_out(client, thread):
    known = client.runs.wait(thread, "chat", input=call(("bank__chart", {})))["messages"]
    values = client.runs.wait(thread, "chat", input={"messages": [*known, ("user", "more")]})
    assert (values["messages"][:4], texts(values)[4:]) == (known, ["more", "re: more"])
    with refused(422, "input.messages"):
        client.runs.wait(thread, "chat", input={"messages": [{**known[0], "content": "changed"}]})


def test_input_without_messages_is_json_for_the_model(client):
    values = client.runs.wait(None, "chat", input={"order": 17, "notes": ["a"]})
    assert (texts(values)[-1], values["notes"], "order" in values) == ('re: {"notes":["a"],"order":17}', ["a"], False)


def test_a_command_without_a_resume_is_input(client):
    assert texts(client.runs.wait(None, "chat", command={"update": say("hi")})) == ["hi", "re: hi"]
