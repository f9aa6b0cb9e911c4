import { useMutation } from "@tanstack/react-query";
import { useEffect, useMemo } from "react";
import { useLocation } from "wouter";

import { api } from "../api/clients";
import { explain } from "../api/errors";
import { cache, useLoad } from "../api/queries";
import { useMay } from "../app/caller";
import { AccessRole } from "../gen/longrun/v1/access_service_pb";
import { Failure, Loading, Problem } from "../ui/states";
import { ChatHeader } from "./ChatHeader";
import { Composer } from "./Composer";
import { Files } from "./files/Files";
import { type Actions, ActionsContext } from "./messages/actions";
import { Activity } from "./messages/Activity";
import { ProgressContext } from "./messages/ToolCard";
import { Transcript } from "./messages/Transcript";
import { chatPath } from "./path";
import { Pickers } from "./Pickers";
import { useChoices } from "./setup";
import { caughtUp, isBusy } from "./state/conversation";
import { allRows, storedRows, todosOf } from "./state/rows";
import { useConversation } from "./state/useConversation";
import { useThreadTitle } from "./ThreadList";
import { Todos } from "./Todos";
import { Welcome } from "./Welcome";

const listAgain = () => void cache.invalidateQueries({ queryKey: ["chat", "threads"] });

interface Props {
  threadId: string;
  isNew: boolean;
  isListing: boolean;
  toggleList: () => void;
}

export function Chat({ threadId, isNew, isListing, toggleList }: Props) {
  const [, navigate] = useLocation();
  const { state, sender } = useConversation(threadId, isNew);
  const { exists } = state;
  const thread = useLoad(["chat", "thread", threadId], (call) => api.threads.getThread({ threadId }, call), {
    enabled: exists,
  }).data?.thread;
  const title = useThreadTitle(thread) ?? (isNew || state.loaded ? "New chat" : "Chat");
  const choices = useChoices(state.last, thread?.metadata.agent);
  const { setup, agent } = choices;
  const may = useMay(AccessRole.RUNNER);
  const busy = isBusy(state);

  const stored = useMemo(() => storedRows(state.entries), [state.entries]);
  const todos = useMemo(() => todosOf(stored), [stored]);
  const rows = useMemo(() => allRows(stored, state), [stored, state]);

  useEffect(() => {
    if (isNew && exists) navigate(chatPath(threadId), { replace: true });
  }, [isNew, exists, threadId, navigate]);
  useEffect(listAgain, [state.live?.runId]);

  const { mutate: act, error } = useMutation({ mutationFn: (it: () => Promise<void>) => it(), onSuccess: listAgain });
  const actions = useMemo((): Actions => {
    if (!may) return {};
    const always: Actions = {
      fork: (entry) => act(async () => navigate(chatPath(await sender.fork(entry)))),
      resend: (key) => setup && sender.resend(setup, key),
      discard: (key) => sender.discard(key),
    };
    if (busy || !setup) return always;
    return {
      ...always,
      edit: (entry, text) => sender.edit(setup, entry, text),
      regenerate: (entry) => sender.regenerate(setup, entry),
      retry: (run) => sender.retry(setup, run),
    };
  }, [may, busy, setup, sender, act, navigate]);
  const remove = () => act(() => api.threads.deleteThread({ threadId }).then(() => navigate("/chat")));

  const isBlank = !rows.length && !busy && !state.last;
  const content = () => {
    if (!state.loaded) return state.trouble ? <Failure error={state.trouble} /> : <Loading />;
    if (isBlank) return <Welcome {...choices} />;
    const loadOlder = state.older ? () => void sender.follower.loadOlder() : undefined;
    return (
      <Transcript rows={rows} loadOlder={loadOlder} latestSent={state.sent.at(-1)?.key}>
        <Activity state={state} />
      </Transcript>
    );
  };

  return (
    <div className="chat" data-busy={busy}>
      <ChatHeader
        title={title}
        runId={state.live?.runId ?? state.last?.id}
        remove={may && exists && !busy ? remove : undefined}
        isListing={isListing}
        toggleList={toggleList}
      />
      <ActionsContext value={actions}>
        <ProgressContext value={{ live: caughtUp(state), children: state.children }}>{content()}</ProgressContext>
      </ActionsContext>
      <div className="column dock">
        {state.loaded && state.trouble !== undefined && (
          <p className="notice warn" role="alert">
            Reconnecting. {explain(state.trouble)}
          </p>
        )}
        <Problem error={error ?? (isBlank || state.trouble ? undefined : choices.listing.error)} />
        {exists && <Files threadId={threadId} changed={state.filesAt} />}
        <Todos threadId={threadId} state={state} written={todos} />
        {may ? (
          <Composer
            place={isNew ? "" : threadId}
            placeholder={agent?.takesJson ? `JSON for ${agent.name}` : `Message ${agent?.name ?? "an agent"}`}
            busy={busy}
            send={setup && state.loaded ? (text, files) => sender.send(setup, text, files) : undefined}
            steer={(text) => setup && sender.steer(setup, text)}
            stop={() => act(() => sender.stop())}
          >
            <Pickers {...choices} />
          </Composer>
        ) : (
          <p className="notice muted">This login may read threads. To write in one, sign in as a runner.</p>
        )}
      </div>
    </div>
  );
}
