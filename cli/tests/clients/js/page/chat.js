// One chat over either `useStream`. The query has `hook`, `url` and `key`, and `thread` once there is one.

import { useStream as useModeStream } from "@langchain/langgraph-sdk/react";
import { useStream as useThreadStream } from "@langchain/react";
import { Fragment, createElement as h, useState } from "react";
import { createRoot } from "react-dom/client";

const query = new URLSearchParams(location.search);
const said = (content) => ({ messages: [{ type: "human", content }] });
const APPROVE = { decisions: [{ type: "approve" }] };
const TOOLS = [{ tool: { name: "locate" }, execute: async () => "Paris" }];

const HOOKS = {
  "@langchain/langgraph-sdk/react": function useChat(options) {
    const stream = useModeStream({ ...options, reconnectOnMount: true, fetchStateHistory: { limit: 100 } });
    const before = (message) => stream.getMessagesMetadata(message).firstSeenState.parent_checkpoint;
    return {
      stream,
      edit: (message, text) => stream.submit(said(text), { checkpoint: before(message) }),
      approve: () => stream.submit(null, { command: { resume: APPROVE } }),
    };
  },
  "@langchain/react": function useChat(options) {
    const stream = useThreadStream(options);
    // `useMessageMetadata` gives every message the parent of the latest checkpoint, and not of its own.
    const before = async ({ id }) => {
      const states = await stream.client.threads.getHistory(stream.threadId, { limit: 100 });
      return states.findLast((state) => state.values.messages.some((it) => it.id === id)).parent_checkpoint;
    };
    return {
      stream,
      edit: async (message, text) => stream.submit(said(text), { forkFrom: (await before(message)).checkpoint_id }),
      // Without the id, the hook knows of no interrupt after a reload until its stream has replayed the run.
      approve: () => stream.respond(APPROVE, { interruptId: stream.interrupt.id }),
    };
  },
};
const useChat = HOOKS[query.get("hook")];

function Chat() {
  const [threadId, setThreadId] = useState(query.get("thread"));
  const [text, setText] = useState("");
  const onThreadId = (id) => {
    query.set("thread", id);
    history.replaceState(null, "", `?${query}`);
    setThreadId(id);
  };
  const options = { apiUrl: query.get("url"), apiKey: query.get("key"), assistantId: "teller", threadId, onThreadId };
  const { stream, edit, approve } = useChat({ ...options, tools: TOOLS });
  const button = (label, onClick) => h("button", { onClick }, label);
  const row = (message) =>
    h(
      "li",
      { key: message.id, "data-id": message.id },
      h("p", null, message.text ?? message.content),
      message.type === "human" && button("Edit", () => edit(message, text)),
    );
  const action = stream.interrupt?.value?.action_requests[0];
  return h(
    Fragment,
    null,
    h("ol", null, stream.messages.map(row)),
    action && button(`Approve order ${action.args.order}`, approve),
    stream.error && h("p", { role: "alert" }, stream.error.message),
    h("output", null, stream.isLoading || stream.isThreadLoading ? "busy" : "idle"),
    h("input", { value: text, onChange: (event) => setText(event.target.value) }),
    button("Send", () => stream.submit(said(text))),
    button("Stop", () => stream.stop()),
  );
}

createRoot(document.querySelector("main")).render(h(Chat));
