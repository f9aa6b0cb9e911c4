import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { FileText, Paperclip } from "lucide-react";
import { useState } from "react";

import { api } from "../../api/clients";
import { allPages } from "../../api/queries";
import { FileKind } from "../../gen/longrun/v1/file_pb";
import { bytes } from "../../ui/format";
import { Problem } from "../../ui/states";
import { nameOf, Preview } from "./Preview";

/** The thread's artifacts and uploads. `changed` is when they may last have changed. */
export function Files({ threadId, changed }: { threadId: string; changed: number }) {
  const [path, setPath] = useState<string>();
  const { data: files = [], error } = useQuery({
    queryKey: ["chat", "files", threadId, changed],
    async queryFn({ signal }) {
      const list = (filter: object) =>
        allPages(
          (pageToken) => api.files.listFiles({ threadId, pageSize: 1000, pageToken, ...filter }, { signal }),
          (page) => page.files,
        );
      const [artifacts, uploads] = await Promise.all([list({ artifacts: true }), list({ folder: "/uploads" })]);
      return [...artifacts, ...uploads.filter((file) => file.kind === FileKind.FILE && !file.artifact)];
    },
    placeholderData: keepPreviousData,
  });
  if (!files.length) return <Problem error={error} />;
  const open = files.find((file) => file.path === path);
  return (
    <section className="files" aria-label="Files">
      {files.map((file) => (
        <button key={file.path} className="chip" title={file.path} onClick={() => setPath(file.path)}>
          {file.artifact ? <FileText className="artifact" /> : <Paperclip />}
          <span className="clip">{nameOf(file)}</span>
          <span className="muted">{bytes(file.size)}</span>
        </button>
      ))}
      {open && <Preview threadId={threadId} file={open} close={() => setPath(undefined)} />}
    </section>
  );
}
