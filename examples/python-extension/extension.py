"""A Longrun extension with one tool, one rail and one node.

Each request has the `name` that was declared. With several of a kind, branch on it.
"""

import asyncio
import json
import re
import signal
import sqlite3
from collections.abc import AsyncIterator
from contextlib import closing

import grpc
from longrun.v1 import extension_service_pb2 as pb
from longrun.v1 import extension_service_pb2_grpc as rpc
from longrun.v1.message_pb2 import Part
from triage_graph import Triage, graph

ADDRESS = "127.0.0.1:50051"
CARD_NUMBER = re.compile(r"\b(?:\d[ -]?){9,15}(\d{4})\b")


def takes_text(name: str) -> str:
    """The JSON Schema of one argument, a string."""
    properties = {name: {"type": "string"}}
    return json.dumps({"type": "object", "properties": properties, "required": [name]})


def event(name: str, data: object) -> pb.CustomEvent:
    return pb.CustomEvent(name=name, data_json=json.dumps(data))


def mask(value: object) -> object:
    if isinstance(value, dict):
        return {name: mask(item) for name, item in value.items()}
    if isinstance(value, list):
        return [mask(item) for item in value]
    return CARD_NUMBER.sub(r"****\1", value) if isinstance(value, str) else value


def open_ticket(key: str, customer: str, summary: str) -> int:
    """Stores the key with the ticket, so that a repeat finds it and opens no other."""
    with closing(sqlite3.connect("tickets.db")) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS tickets (key UNIQUE, customer, summary)")
        db.execute("INSERT OR IGNORE INTO tickets VALUES (?, ?, ?)", (key, customer, summary))
        return int(db.execute("SELECT rowid FROM tickets WHERE key = ?", (key,)).fetchone()[0])


class Support(rpc.ExtensionServiceServicer):
    async def Describe(self, request: pb.DescribeRequest, context: object) -> pb.DescribeResponse:
        tool = pb.CallDeclaration(
            name="open_ticket",
            description="Opens a ticket for the support team.",
            parameters_json=takes_text("summary"),
            idempotent=True,
        )
        node = pb.CallDeclaration(name="triage", parameters_json=takes_text("text"), idempotent=True)
        rail = pb.RailDeclaration(name="redact", points=[pb.MOUNT_POINT_BEFORE_TOOL_CALL])
        return pb.DescribeResponse(tools=[tool], nodes=[node], rails=[rail])

    async def CallTool(
        self, request: pb.CallToolRequest, context: object
    ) -> AsyncIterator[pb.CallToolResponse]:
        # From the run's context, so the model cannot speak for another customer.
        customer = json.loads(request.run.context_json).get("customer")
        if not isinstance(customer, str):
            problem = Part(text="The run's context names no customer.")
            yield pb.CallToolResponse(result=pb.ToolResult(content=[problem], is_error=True))
            return
        summary = json.loads(request.arguments_json)["summary"]
        yield pb.CallToolResponse(event=event("opening_ticket", {"customer": customer}))
        number = await asyncio.to_thread(open_ticket, request.call_key, customer, summary)
        answer = Part(text=f"Opened ticket {number} for {customer}: {summary}")
        yield pb.CallToolResponse(result=pb.ToolResult(content=[answer]))

    async def RunNode(
        self, request: pb.RunNodeRequest, context: object
    ) -> AsyncIterator[pb.RunNodeResponse]:
        state: Triage = {"text": json.loads(request.arguments_json)["text"]}
        async for step in graph.astream(state, stream_mode="updates"):
            for name, update in step.items():
                state.update(update)
                yield pb.RunNodeResponse(event=event(name, update))
        yield pb.RunNodeResponse(result=pb.NodeResult(value_json=json.dumps(state)))

    async def Decide(self, request: pb.DecideRequest, context: object) -> pb.DecideResponse:
        arguments = json.loads(request.call.arguments_json)
        masked = mask(arguments)
        if masked == arguments:
            return pb.DecideResponse()
        rewrite = pb.Decision(rewrite=pb.Rewrite(arguments_json=json.dumps(masked)))
        notice = pb.Decision(emit=event("redacted", {"tool": request.call.tool}))
        return pb.DecideResponse(decisions=[rewrite, notice])


async def serve() -> None:
    options = [
        # gRPC's own limit is 4 MiB, and Longrun sends up to 32.
        ("grpc.max_receive_message_length", 32 << 20),
        # Otherwise a second copy would share the port in silence.
        ("grpc.so_reuseport", 0),
    ]
    server = grpc.aio.server(options=options)
    rpc.add_ExtensionServiceServicer_to_server(Support(), server)
    server.add_insecure_port(ADDRESS)
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    await server.start()
    print(f"Listening on {ADDRESS}", flush=True)
    await stopping.wait()
    await server.stop(grace=10)


if __name__ == "__main__":
    asyncio.run(serve())
