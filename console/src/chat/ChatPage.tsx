import "./chat.css";
import "./messages/messages.css";

import { useState } from "react";
import { useParams, useSearchParams } from "wouter";

import { Chat } from "./Chat";
import { newId } from "./path";
import { ThreadList } from "./ThreadList";

export function ChatPage() {
  const [query] = useSearchParams();
  const named = useParams().thread ?? query.get("thread");
  // A new chat has its id from the start, so that nothing is rebuilt when the address gets it.
  const [fresh, setFresh] = useState(newId);
  if (named === fresh) setFresh(newId());
  const threadId = named ?? fresh;
  const [isListing, setListing] = useState(false);
  return (
    <div className="chat-page" data-listing={isListing}>
      <ThreadList current={threadId} onChoose={() => setListing(false)} />
      <Chat
        key={threadId}
        threadId={threadId}
        isNew={!named}
        isListing={isListing}
        toggleList={() => setListing(!isListing)}
      />
    </div>
  );
}
