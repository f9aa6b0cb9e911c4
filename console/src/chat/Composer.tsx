import { ArrowUp, Paperclip, Square, X } from "lucide-react";
import { type KeyboardEvent, type ReactNode, useRef } from "react";

import { IconButton } from "../ui/IconButton";
import { useUnsent } from "./unsent";

/** Enter submits, unless it comes with Shift or confirms an input method's word. */
export function submitOnEnter(event: KeyboardEvent<HTMLTextAreaElement>) {
  if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
  event.preventDefault();
  event.currentTarget.form?.requestSubmit();
}

interface Props {
  /** The thread, or empty in a new chat. */
  place: string;
  placeholder: string;
  busy: boolean;
  /** Missing while nothing can be sent. */
  send?: (text: string, files: File[]) => void;
  steer: (text: string) => void;
  stop: () => void;
  /** The pickers. */
  children: ReactNode;
}

export function Composer({ place, placeholder, busy, send, steer, stop, children }: Props) {
  const [{ text, files }, setUnsent] = useUnsent(place);
  const setFiles = (files: File[]) => setUnsent({ text, files });
  const chooser = useRef<HTMLInputElement>(null);
  const field = useRef<HTMLTextAreaElement>(null);
  const isReady = send !== undefined && text.trim() !== "";
  // Only a run can take files.
  const steers = busy && !files.length;

  const attach = (added: FileList | null) => {
    const more = [...(added ?? [])];
    setFiles([...files.filter(({ name }) => !more.some((file) => file.name === name)), ...more]);
  };
  const submit = (asSteering: boolean) => {
    if (!isReady) return;
    if (asSteering) steer(text);
    else send(text, files);
    setUnsent({ text: "", files: [] });
    field.current?.focus();
  };

  return (
    <form
      className="composer"
      onSubmit={(event) => {
        event.preventDefault();
        submit(steers);
      }}
      onDragOver={(event) => event.dataTransfer.types.includes("Files") && event.preventDefault()}
      onDrop={(event) => {
        if (event.dataTransfer.files.length) event.preventDefault();
        attach(event.dataTransfer.files);
      }}
    >
      {files.length > 0 && (
        <div className="row">
          {files.map((file) => (
            <button
              key={file.name}
              type="button"
              className="chip"
              aria-label={`Remove ${file.name}`}
              onClick={() => setFiles(files.filter((other) => other !== file))}
            >
              <span className="clip">{file.name}</span> <X />
            </button>
          ))}
        </div>
      )}
      <textarea
        ref={field}
        aria-label="Message"
        placeholder={busy ? "Steer the run" : placeholder}
        value={text}
        autoFocus={matchMedia("(pointer: fine)").matches}
        onChange={(event) => setUnsent({ text: event.target.value, files })}
        onKeyDown={submitOnEnter}
        onPaste={({ clipboardData }) => clipboardData.types.includes("text/plain") || attach(clipboardData.files)}
      />
      <div className="controls">
        <input
          ref={chooser}
          type="file"
          multiple
          hidden
          onChange={({ target }) => {
            attach(target.files);
            target.value = "";
          }}
        />
        <IconButton icon={Paperclip} label="Attach files" onClick={() => chooser.current?.click()} />
        {children}
        <span className="grow" />
        {steers && isReady && (
          <button type="button" title="Send it once this run has ended" onClick={() => submit(false)}>
            Queue
          </button>
        )}
        {busy && (
          <IconButton
            className="stop"
            icon={Square}
            label="Stop"
            onClick={() => {
              stop();
              field.current?.focus();
            }}
          />
        )}
        {(!busy || isReady) && (
          <IconButton
            className="primary"
            type="submit"
            icon={ArrowUp}
            label={steers ? "Steer" : "Send"}
            disabled={!isReady}
          />
        )}
      </div>
    </form>
  );
}
