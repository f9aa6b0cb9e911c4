import {
  ArrowRightLeft,
  Box,
  GitFork,
  Hand,
  type LucideIcon,
  Play,
  Sparkles,
  StickyNote,
  Timer,
  Wrench,
} from "lucide-react";

import { RequestKind } from "../../gen/longrun/v1/request_pb";
import { asText, parseObject, sentence, textOf, words } from "../../ui/format";
import type { Entry, ModelEntry, RequestEntry } from "./entry";

export interface Description {
  icon: LucideIcon;
  title: string;
  hint: string;
  tone: "model" | "tool" | "wait" | "child" | "plain" | "bad";
}

const ANSWERS = { approve: "approved", deny: "denied", result: "answered", expired: "expired", returned: "" };

function describeModel({ step, scope, reply, error }: ModelEntry): Description {
  if (error !== undefined) return { icon: Sparkles, title: "Failed attempt", hint: error, tone: "bad" };
  const purpose = /~([^/]+)-[^/-]*$/.exec(scope)?.[1];
  const calls = reply?.toolCalls.map(({ name }) => name).join(", ");
  const hint = calls ? `calls ${calls}` : textOf(reply?.content ?? []);
  return { icon: Sparkles, title: `Step ${step}`, hint: purpose ? `${purpose}: ${hint}` : hint, tone: "model" };
}

function describeRequest({ request, answer, result }: RequestEntry): Description {
  const { agent, prompt, question, seconds } = parseObject(request.call?.arguments ?? "") ?? {};
  if (request.kind === RequestKind.CHILD) {
    return {
      icon: GitFork,
      title: asText(agent ?? "Subagent"),
      hint: asText(prompt),
      tone: result?.isError ? "bad" : "child",
    };
  }
  if (request.kind === RequestKind.TIMER)
    return { icon: Timer, title: "Sleep", hint: `${asText(seconds)} s`, tone: "wait" };
  const subject = request.kind === RequestKind.QUESTION ? asText(question) : request.call?.name;
  const hint = [answer?.kind.case && ANSWERS[answer.kind.case], subject].filter(Boolean).join(": ");
  const title = sentence(words(RequestKind[request.kind]));
  return { icon: Hand, title, hint, tone: "wait" };
}

export function describe(entry: Entry): Description {
  switch (entry.kind) {
    case "model":
      return describeModel(entry);
    case "request":
      return describeRequest(entry);
    case "tool": {
      const isCutOff = entry.end !== undefined && !entry.result;
      const tone = isCutOff || entry.result?.isError ? "bad" : "tool";
      return {
        icon: Wrench,
        title: entry.name,
        hint: isCutOff ? "cut off" : entry.result?.isError ? textOf(entry.result.content) : entry.arguments,
        tone,
      };
    }
    case "node": {
      const [name = "", step] = entry.scope.split("/").at(-1)?.split(":") ?? [];
      const tone = entry.end !== undefined && !entry.finished ? "bad" : "plain";
      return { icon: Box, title: step ? name : `Item ${name}`, hint: step ? `super-step ${step}` : "", tone };
    }
    case "worker":
      return entry.afterWait
        ? { icon: Play, title: "Resumed", hint: `after a wait, epoch ${entry.epoch}`, tone: "plain" }
        : { icon: ArrowRightLeft, title: "Changed workers", hint: `epoch ${entry.epoch}`, tone: "wait" };
    case "note":
      return { icon: StickyNote, title: entry.title, hint: entry.text, tone: "plain" };
  }
}
