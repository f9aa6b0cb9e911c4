import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { describe, expect, test } from "vitest";

import type { EventSchema } from "../../gen/longrun/v1/event_pb";
import { MessageSource, Role } from "../../gen/longrun/v1/message_pb";
import { RequestKind } from "../../gen/longrun/v1/request_pb";
import { RunSchema, RunStatus } from "../../gen/longrun/v1/run_pb";
import { RunUpdateSchema } from "../../gen/longrun/v1/run_service_pb";
import { ListMessagesResponseSchema } from "../../gen/longrun/v1/thread_service_pb";
import { type Action, caughtUp, type Conversation, EMPTY, isBusy, reduce, type Sent } from "./conversation";
import { openRequests } from "./live";
import { allRows, storedRows, todosOf } from "./rows";

type Update = Action & { type: "update" };
type Kind<Schema extends typeof EventSchema | typeof RunUpdateSchema> = MessageInitShape<Schema>["kind"];

const { INPUT, STEERING, NOTE, REVISION, WRITE, CONCLUSION } = MessageSource;

const content = (value: string) => [{ kind: { case: "text" as const, value } }];
const user = (text: string) => ({ role: Role.USER, content: content(text) });
const assistant = (text: string) => ({ role: Role.ASSISTANT, content: content(text) });
const calling = (id: string, name: string, json = "{}") => ({
  ...assistant(""),
  toolCalls: [{ id, name, arguments: json }],
});
const result = (toolCallId: string, text: string, isError = false) => ({
  role: Role.TOOL,
  toolCallId,
  isError,
  content: content(text),
});

type Item = [position: number, message: ReturnType<typeof user>, source?: MessageSource, id?: string];

function page(items: Item[], nextPageToken = "") {
  const messages = items.map(([position, message, source, id]) => ({ position, message, source, id })).reverse();
  return create(ListMessagesResponseSchema, { messages, nextPageToken });
}

const newest = (position: number, items: Item[], token = ""): Action => ({
  type: "newest",
  position,
  page: page(items, token),
});
const watch: Action = { type: "watching", runId: "r" };
const update = (kind: Kind<typeof RunUpdateSchema>): Update => ({
  type: "update",
  update: create(RunUpdateSchema, { kind }),
});
const event = (position: number, kind: Kind<typeof EventSchema>, scope = "") =>
  update({ case: "event", value: { position, scope, kind } });
const started = (position: number) => event(position, { case: "runStarted", value: {} });
const added = (position: number, text: string, source = INPUT, id = "") =>
  event(position, { case: "messageAdded", value: { message: user(text), source, id } });
const delta = (attempt: string, value: string, scope = "") =>
  update({ case: "delta", value: { attempt, scope, kind: { case: "text", value } } });
const replied = (position: number, attempt: string, text: string, scope = "") =>
  event(position, { case: "modelReplied", value: { attempt, message: assistant(text) } }, scope);
const opened = (position: number, id: string, kind = RequestKind.APPROVAL, childRunId = "") =>
  event(position, { case: "requestOpened", value: { id, kind, childRunId } });
const ended = update({ case: "ended", value: { id: "r", status: RunStatus.SUCCEEDED } });
const sent = (key: string, text: string, more?: Partial<Sent>): Action => ({
  type: "sent",
  sent: { key, text, kind: "text", files: [], ...more },
});

const after = (...actions: Action[]) => actions.reduce(reduce, EMPTY);
const rows = (state: Conversation) => allRows(storedRows(state.entries), state);
const texts = (state: Conversation) => rows(state).map(({ text }) => text);

/** Each different thing that the screen shows as `actions` follow `start`. */
function frames(start: Conversation, actions: Action[], view = texts): string[] {
  let state = start;
  const all = [view(state), ...actions.map((action) => view((state = reduce(state, action))))].map((it) =>
    it.join("|"),
  );
  return all.filter((frame, index) => frame !== all[index - 1]);
}

const TURN = [
  started(1),
  added(2, "hi", INPUT, "k"),
  delta("a", "hel"),
  delta("a", "lo"),
  replied(3, "a", "hello"),
  ended,
];
const STORED: Item[] = [
  [2, user("hi"), INPUT, "k"],
  [3, assistant("hello")],
];

describe("the message just sent", () => {
  test("shows at once, and a turn only ever adds to the screen", () => {
    expect(frames(EMPTY, [sent("k", "hi"), watch, ...TURN])).toEqual(["", "hi", "hi|hel", "hi|hello"]);
  });

  test("and the draft hand their keys to the committed messages, and a later page keeps them", () => {
    const keys = (state: Conversation) => rows(state).map(({ key }) => key);
    expect(frames(EMPTY, [sent("k", "hi"), watch, ...TURN, newest(4, STORED)], keys)).toEqual(["", "k", "k|r/a"]);
  });

  test("is never shown twice, wherever in the stream a page overtakes it", () => {
    for (let at = 0; at <= TURN.length; at += 1) {
      const shown = frames(
        after(sent("k", "hi"), watch),
        TURN.map((it): Action => it).toSpliced(at, 0, newest(3, STORED)),
      );
      expect(shown.filter((frame) => frame !== "hi|hel")).toEqual(["hi", "hi|hello"]);
      expect(shown.at(-1)).toBe("hi|hello");
    }
  });

  test("is not mistaken for an earlier or another's message with the same text", () => {
    const state = after(newest(4, STORED), sent("k2", "hi"), watch, started(5), added(6, "hi"));
    expect(texts(state)).toEqual(["hi", "hello", "hi", "hi"]);
    expect(state.sent).toHaveLength(1);
  });

  test("stays below the draft while it is steering, and each of two alike is taken once", () => {
    const steer = (key: string) => sent(key, "faster", { kind: "steering" });
    const start = after(watch, started(1), delta("a", "slow"), steer("s1"), steer("s2"));
    const rest = [replied(2, "a", "slow"), added(3, "faster", STEERING), added(4, "faster", STEERING)];
    expect(frames(start, rest)).toEqual(["slow|faster|faster"]);
    expect(rest.reduce(reduce, start).sent).toEqual([]);
  });

  test("is known without an id if it is JSON, and not confused with one that was refused", () => {
    const refused: Action = { type: "amended", key: "j1", change: { error: new Error("no") } };
    const sending = [sent("j1", "oops", { kind: "json" }), refused, sent("j2", "{ }", { kind: "json" })];
    expect(texts(after(...sending, watch, started(1), added(2, "{}")))).toEqual(["{}", "oops"]);
  });

  test("goes when its run ends without having logged it", () => {
    const state = after(sent("k", "hi"), { type: "amended", key: "k", change: { runId: "r" } }, watch, ended);
    expect([texts(state), isBusy(state)]).toEqual([[], false]);
  });

  test("is kept to be sent again if its run left nothing, and the run's notice would not show it", () => {
    const of = (key: string, runId: string): Action => ({ type: "amended", key, change: { runId } });
    const input = { kind: { case: "text" as const, value: "hi" } };
    const stopped = update({ case: "ended", value: { id: "r", status: RunStatus.CANCELLED, input } });
    const steered = after(
      sent("k", "hi"),
      of("k", "r"),
      watch,
      sent("s", "faster", { kind: "steering" }),
      of("s", "r"),
    );
    const alone = reduce(steered, stopped);
    expect([texts(alone), isBusy(alone)]).toEqual([["faster"], false]);
    const followed = [sent("k2", "next"), of("k2", "r2"), stopped].reduce(reduce, steered);
    expect(followed.sent.map(({ text, error }) => `${text} ${Boolean(error)}`)).toEqual([
      "hi true",
      "faster true",
      "next false",
    ]);
  });

  test("is found again after a reload while it waits its turn, and is still shown once", () => {
    const input = { kind: { case: "messages" as const, value: { messages: [user("hi")], ids: ["k"] } } };
    const queued: Action = { type: "queued", runs: [create(RunSchema, { id: "r", input })] };
    expect(frames(EMPTY, [queued, queued, watch, ...TURN, queued])).toEqual(["", "hi", "hi|hel", "hi|hello"]);
  });

  test("hides what it edits, which comes back if it is refused", () => {
    const editing = after(newest(4, STORED), sent("e", "hey", { replaces: 2 }));
    expect(texts(editing)).toEqual(["hey"]);
    const refused = reduce(editing, { type: "amended", key: "e", change: { error: new Error("no") } });
    expect([texts(refused), isBusy(refused)]).toEqual([["hi", "hello", "hey"], false]);
    const rewound = event(5, { case: "rewound", value: { to: 0 } });
    expect(frames(editing, [watch, rewound, started(6), added(7, "hey", INPUT, "e"), delta("b", "yo")])).toEqual([
      "hey",
      "hey|yo",
    ]);
  });
});

describe("the stream", () => {
  test("replays unseen after a reload, up to the answer under way", () => {
    const replay = [watch, ...TURN.slice(0, -1), delta("b", "more")];
    expect(frames(after(newest(3, STORED)), replay)).toEqual(["hi|hello", "hi|hello|more"]);
  });

  test("does not ask again, in a replay, what was answered", () => {
    const asked = (state: Conversation) =>
      [caughtUp(state) ?? []]
        .flat()
        .flatMap(openRequests)
        .map(({ id }) => id);
    const answered = event(3, { case: "requestAnswered", value: { requestId: "1" } });
    expect(frames(after(newest(4, [])), [watch, started(1), opened(2, "1"), answered, opened(4, "2")], asked)).toEqual([
      "",
      "2",
    ]);
  });

  test("takes back the words of a worker that died", () => {
    const retraction = update({ case: "retraction", value: { attempt: "a" } });
    const actions = [watch, started(1), delta("a", "lost"), retraction, delta("b", "new"), replied(2, "b", "new")];
    expect(frames(EMPTY, actions)).toEqual(["", "lost", "", "new"]);
  });

  test("takes back a reply that a rail withdrew or emptied, though a page lists it", () => {
    const revised = (text?: string) => event(4, { case: "replyRevised", value: { text } });
    const turn = [watch, ...TURN.slice(0, -1)];
    expect(texts(after(...turn, revised(), newest(4, STORED), replied(5, "b", "hey")))).toEqual(["hi", "hey"]);
    expect(texts(after(...turn, revised("")))).toEqual(["hi", ""]);
  });

  test("tells what a child last said, also in a replay", () => {
    const of = (inner: Update) => update({ case: "child", value: { runId: "c", update: inner.update } });
    const replay = [of(replied(1, "a", "reading")), of(replied(2, "b", "A title", "~title-1"))];
    expect(after(watch, opened(1, "1", RequestKind.CHILD, "c"), ...replay).live?.children[0]?.run.said).toBe("reading");
  });

  test("keeps the nodes of a graph apart, and out of the conversation", () => {
    const speaking = [watch, delta("a", "x", "one:1"), delta("b", "y", "two:1"), delta("a", "x", "one:1")];
    const state = after(...speaking, replied(1, "a", "xx", "one:1"), replied(2, "b", "y", "two:1"));
    expect(texts(state)).toEqual(["xx", "y"]);
    expect(texts(reduce(state, event(3, { case: "superStepEnded", value: {} })))).toEqual([]);
  });

  test("brings a descendant's words and requests, until it ends", () => {
    const of = (runId: string, inner: Update) => update({ case: "child", value: { runId, update: inner.update } });
    const state = after(
      watch,
      opened(1, "1", RequestKind.CHILD, "c"),
      of("c", delta("a", "reading")),
      of("c", opened(1, "1", RequestKind.CHILD, "g")),
      of("c", of("g", opened(1, "1"))),
    );
    const askers = ({ live }: Conversation) => live && openRequests(live).map(({ runId }) => runId);
    expect([texts(state), state.live?.children[0]?.run.drafts[0]?.text, askers(state)]).toEqual([[], "reading", ["g"]]);
    expect(askers(reduce(state, of("c", ended)))).toEqual([]);
  });
});

describe("stored history", () => {
  const older: Action = { type: "older", token: "t", page: page(STORED) };
  const loaded = after(newest(6, [[6, user("again")]], "t"), older);

  test("takes an older page once", () => {
    expect(texts(reduce(loaded, older))).toEqual(["hi", "hello", "again"]);
  });

  test("keeps older pages that a new one joins, and drops those that it does not", () => {
    const joined = reduce(
      loaded,
      newest(
        7,
        [
          [6, user("again")],
          [7, assistant("yes")],
        ],
        "u",
      ),
    );
    expect([texts(joined), joined.older]).toEqual([["hi", "hello", "again", "yes"], ""]);
    const apart = reduce(loaded, newest(90, [[90, user("far")]], "u"));
    expect([texts(apart), apart.older]).toEqual([["far"], "u"]);
  });

  test("joins a result to its call, also across pages", () => {
    const cut = after(newest(3, [[3, result("c", "42")]], "t"));
    expect(rows(cut)).toMatchObject([{ kind: "note" }]);
    const whole = reduce(cut, { type: "older", token: "t", page: page([[2, calling("c", "add")]]) });
    expect(rows(whole)).toMatchObject([{ calls: [{ result: { toolCallId: "c" } }] }]);
  });

  test("shows a message as it was revised or rewritten, and a conclusion once", () => {
    const items: Item[] = [
      [1, user("draft"), WRITE, "m"],
      [2, assistant("rude")],
      [3, assistant("polite"), REVISION],
      [4, assistant("polite"), CONCLUSION],
      [5, user("final"), WRITE, "m"],
    ];
    expect(texts(after(newest(5, items)))).toEqual(["final", "polite"]);
  });

  test("revises a reply across a rail's note", () => {
    const items: Item[] = [
      [1, assistant("rude")],
      [2, user("Be kind."), NOTE],
      [3, assistant("polite"), REVISION],
    ];
    expect(texts(after(newest(3, items)))).toEqual(["polite", "Be kind."]);
  });

  test("has the todo list that was last accepted", () => {
    const writing = (id: string) =>
      calling(id, "write_todos", `{"todos": [{"content": "${id}", "status": "pending"}]}`);
    const items: Item[] = [
      [1, writing("a")],
      [2, result("a", "Saved.")],
      [3, writing("b")],
      [4, result("b", "No.", true)],
    ];
    expect(todosOf(rows(after(newest(4, items))))).toEqual([{ content: "a", status: "pending" }]);
  });
});
