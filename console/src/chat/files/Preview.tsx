import { useMutation } from "@tanstack/react-query";
import { Download, FileQuestion, X } from "lucide-react";

import { useLoad } from "../../api/queries";
import type { File } from "../../gen/longrun/v1/file_pb";
import { Code } from "../../ui/Code";
import { bytes } from "../../ui/format";
import { IconButton } from "../../ui/IconButton";
import { Markdown } from "../../ui/Markdown";
import { Empty, Loaded, Problem } from "../../ui/states";
import { isPicture, Picture } from "./Picture";
import { download, save } from "./transfer";

const TEXT_BYTES = 100_000n;
const PICTURE_BYTES = 20_000_000n;

export function nameOf({ path }: File): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

export function Preview({ threadId, file, close }: { threadId: string; file: File; close: () => void }) {
  const saving = useMutation({ mutationFn: async () => save(await download(threadId, file.path), nameOf(file)) });
  const isShown = isPicture(file.mediaType) && file.size <= PICTURE_BYTES;
  const content = useLoad(["chat", "file", file.handle, isShown], async ({ signal }) => {
    if (file.size === 0n) return "";
    const blob = await download(threadId, file.path, isShown ? undefined : TEXT_BYTES, signal);
    return isShown ? blob : blob.text();
  });
  return (
    <dialog
      className="preview"
      aria-label={file.path}
      ref={(dialog) => void (dialog?.open === false && dialog.showModal())}
      onClose={close}
    >
      <header className="row">
        <h2 className="clip">{nameOf(file)}</h2>
        <span className="grow muted small">{bytes(file.size)}</span>
        <IconButton icon={Download} label="Download" disabled={saving.isPending} onClick={() => saving.mutate()} />
        <IconButton icon={X} label="Close" onClick={(event) => event.currentTarget.closest("dialog")?.close()} />
      </header>
      <div className="stack">
        <Problem error={saving.error} />
        <Loaded query={content}>
          {(data) =>
            typeof data === "string" ? (
              <Text file={file} text={data} />
            ) : (
              <Picture content={data} mediaType={file.mediaType} alt={nameOf(file)} />
            )
          }
        </Loaded>
      </div>
    </dialog>
  );
}

function Text({ file, text }: { file: File; text: string }) {
  if (text.includes("\0") || text.startsWith("%PDF")) {
    return (
      <Empty icon={FileQuestion} title="This file has no preview">
        Download it to open it.
      </Empty>
    );
  }
  const language = file.path.split(".").at(-1);
  return (
    <>
      {file.size > TEXT_BYTES && <p className="notice">This is its first {bytes(TEXT_BYTES)}.</p>}
      {file.mediaType === "text/markdown" ? <Markdown text={text} /> : <Code text={text} language={language} />}
    </>
  );
}
