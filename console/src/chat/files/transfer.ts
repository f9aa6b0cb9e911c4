import { fromJson, type JsonValue } from "@bufbuild/protobuf";

import { api } from "../../api/clients";
import { loginHeaders } from "../../api/login";
import { type Attachment, AttachmentSchema } from "../../gen/longrun/v1/file_pb";

/** Over plain HTTP, since gRPC-Web has no client streams. */
export async function upload(threadId: string, file: File): Promise<Attachment> {
  const url = `/v1/threads/${encodeURIComponent(threadId)}/uploads/${encodeURIComponent(file.name)}`;
  const response = await fetch(url, { method: "PUT", body: file, headers: loginHeaders() });
  if (response.ok)
    return fromJson(AttachmentSchema, (await response.json()) as JsonValue, { ignoreUnknownFields: true });
  const refusal = (await response.json().catch(() => ({}))) as { message?: string };
  throw new Error(`${file.name} was not uploaded: ${refusal.message ?? `status ${response.status}`}`);
}

/** A file, or its first `length` bytes. It has no type, so a browser never runs it. */
export async function download(threadId: string, path: string, length?: bigint, signal?: AbortSignal): Promise<Blob> {
  const pieces = [];
  for await (const { data } of api.files.downloadFile({ threadId, path, length }, { signal }))
    pieces.push(data.slice());
  return new Blob(pieces, { type: "application/octet-stream" });
}

export function save(content: Blob, name: string) {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
