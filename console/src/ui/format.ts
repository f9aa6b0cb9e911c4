import { type Timestamp, timestampDate } from "@bufbuild/protobuf/wkt";

import type { Part } from "../gen/longrun/v1/message_pb";

/** `TIMED_OUT` as `timed out`. A value from a later release has no name. */
export function words(name: string | undefined): string {
  return name?.toLowerCase().replaceAll("_", " ") ?? "unknown";
}

export function sentence(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function textOf(content: Part[]): string {
  return content.flatMap(({ kind }) => (kind.case === "text" ? [kind.value] : [])).join("\n");
}

/** Any value that a model wrote. `String` throws on an object that has a key `toString`. */
export function asText(value: unknown): string {
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}

export function parseObject(json: string): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(json);
    return value && typeof value === "object" && !Array.isArray(value) ? (value as Record<string, unknown>) : undefined;
  } catch {
    return undefined;
  }
}

/** Characters that show as nothing, or change the order in which those around them are shown. */
const UNSEEN = /[\u200b\u202a-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}]/gu;

const escaped = (unseen: string) => unseen.replace(/./g, (unit) => `\\u${unit.charCodeAt(0).toString(16)}`);

/** Indents JSON token by token. Parsing it would round a large integer, and an approver must see what will be sent. */
export function indent(json: string): string {
  if (!parseObject(json)) return json;
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, 32))}`;
  return json.replace(UNSEEN, escaped).replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") depth += 1;
    if (token === "}" || token === "]") depth -= 1;
    if (token === "{" || token === "[" || token === ",") return token + line();
    if (token === "}" || token === "]") return line() + token;
    return token === ":" ? ": " : token.startsWith('"') ? token : token.replace(/\s/g, "");
  });
}

export function count(value: number | bigint): string {
  return value.toLocaleString();
}

export function bytes(size: number | bigint): string {
  const units = ["B", "KiB", "MiB", "GiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(Number(size), 1)) / 10), units.length - 1);
  return `${Number((Number(size) / 1024 ** power).toFixed(1))} ${units[power]}`;
}

export function duration(millis: number): string {
  if (millis < 1000) return `${Math.round(millis)} ms`;
  if (millis < 60_000) return `${(millis / 1000).toFixed(1)} s`;
  const minutes = Math.floor(millis / 60_000);
  if (minutes < 60) return `${minutes} min ${Math.floor(millis / 1000) % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

const RELATIVE = new Intl.RelativeTimeFormat("en", { style: "narrow" });
const UNITS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
] as const;

export function relative(time: Timestamp): string {
  const ahead = timestampDate(time).getTime() - Date.now();
  const unit = UNITS.find(([, millis]) => Math.abs(ahead) >= millis);
  if (unit) return RELATIVE.format(Math.round(ahead / unit[1]), unit[0]);
  return ahead > 5000 ? RELATIVE.format(Math.round(ahead / 1000), "second") : "just now";
}
