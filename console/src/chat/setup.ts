import type { JsonObject } from "@bufbuild/protobuf";
import { useMemo, useState } from "react";
import { useSearchParams } from "wouter";

import type { Run } from "../gen/longrun/v1/run_pb";
import { outline, useAgents } from "../pages/agents/definition";
import { parseObject } from "../ui/format";
import type { Setup } from "./state/sender";

const ITEM = "longrun.agent";

export type Choices = ReturnType<typeof useChoices>;

/** The agent, model and context of the next run. Until they are changed, they are those of the thread's last. */
export function useChoices(last: Run | undefined, forkedAgent: string | undefined) {
  const [query] = useSearchParams();
  const [chosen, setChosen] = useState<{ agent?: string; model?: string; context?: string }>({});
  const listing = useAgents();
  const agents = useMemo(() => listing.data?.map(outline) ?? [], [listing.data]);
  const wanted = [chosen.agent, last?.agent, forkedAgent, query.get("agent"), localStorage.getItem(ITEM)];
  const agent = wanted.map((name) => agents.find((it) => it.name === name)).find(Boolean) ?? agents[0];
  const lastModel = last?.agent === agent?.name && last?.overrides?.model;
  const model = agent?.takesModel ? (chosen.model ?? (typeof lastModel === "string" ? lastModel : "")) : "";
  const context = chosen.context ?? (Object.keys(last?.context ?? {}).length ? JSON.stringify(last?.context) : "");

  const setup = useMemo((): Setup | undefined => {
    const parsed = parseObject(context.trim() || "{}") as JsonObject | undefined;
    if (!agent || !parsed) return undefined;
    const overrides = model.trim() ? { model: model.trim() } : undefined;
    return { agent: agent.name, takesJson: agent.takesJson, overrides, context: parsed };
  }, [agent, model, context]);

  const choose = (change: typeof chosen) => {
    if (change.agent) localStorage.setItem(ITEM, change.agent);
    setChosen({ ...chosen, ...change });
  };
  return { listing, agents, agent, model, context, setup, choose };
}
