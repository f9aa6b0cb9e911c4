"""The thread protocol: `/commands` and `/stream/events`."""

import asyncio

import pytest
from langgraph_sdk import get_client

from stage import KEY, URL, call, refund, say, texts

pytestmark = pytest.mark.usefixtures("client")


def talk(agent, conversation, thread=None):
    # The synchronous client's iterators do not end with the run.
    async def run():
        async with (
            get_client(url=URL, api_key=KEY) as client,
            client.threads.stream(thread, assistant_id=agent) as stream,
        ):
            return await conversation(stream)

    return asyncio.run(run())


async def spoken(stream):
    # A message is fed only while its iterator is read.
    return [await message.text for message in [it async for it in stream.messages]]


def test_a_run_on_a_new_thread_has_messages_and_an_output():
    async def conversation(stream):
        await stream.run.start(input=say("hi"))
        return await spoken(stream), await stream.output

    said, output = talk("chat", conversation)
    assert (said, texts(output)) == (["re: hi"], ["hi", "re: hi"])


def test_a_second_run_is_not_taken_for_the_first(client, thread):
    client.runs.wait(thread, "chat", input=say("one"))

    async def conversation(stream):
        await stream.run.start(input=say("two"))
        return await stream.output

    assert texts(talk("chat", conversation, thread)) == ["one", "re: one", "two", "re: two"]


def test_tool_calls_have_their_input_and_output():
    async def conversation(stream):
        await stream.run.start(input=call(refund(60)))
        return [(it.name, it.input, await it.output) for it in [it async for it in stream.tool_calls]]

    assert talk("chat", conversation) == [(*refund(60), "refunded 60")]


def test_a_subagent_has_a_handle():
    async def conversation(stream):
        await stream.run.start(input=call(("task", {"agent": "chat", "prompt": "dig"})))
        return [(it, await spoken(it)) for it in [it async for it in stream.subgraphs]]

    [(handle, said)] = talk("lead", conversation)
    assert (handle.path[0].split(":")[0], handle.status, said) == ("tools", "completed", ["re: dig"])


def test_an_interrupt_is_answered():
    async def conversation(stream):
        await stream.run.start(input=call(refund(61)))
        async for _ in stream.values:
            pass
        [interrupt] = stream.interrupts
        await stream.run.respond({"decisions": [{"type": "approve"}]})
        return interrupt["value"], await stream.output

    asked, output = talk("careful", conversation)
    assert (asked["action_requests"][0]["args"], texts(output)[-1]) == ({"order": 61}, "refunded 61")


def test_a_failure_is_raised(client):
    with client.threads.stream(assistant_id="chat") as stream:
        stream.run.start(input=say("fail"))
        with pytest.raises(RuntimeError, match="told to fail"):
            _ = stream.output
